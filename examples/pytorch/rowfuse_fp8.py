"""FP8 training with delayed scaling: the state of a model, and a linear layer that uses it."""

from typing import Any

import rowfuse_torch  # noqa: F401 (registers the ops)
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_ops = torch.ops.rowfuse
# The rows of a state.
_SCALE, _AMAX, _OVERFLOW, _HISTORY = 0, 1, 3, 5
# A layer's input, weight and output gradient.
_CODES = (torch.float8_e4m3fn, torch.float8_e4m3fn, torch.float8_e5m2)


class DelayedScaling(nn.Module):
    """The scales of `layers` Fp8Linears. Add it to the model, so that checkpoints hold it."""

    # Integers, so that model.bfloat16() leaves it alone.
    bits: Tensor

    def __init__(
        self,
        layers: int,
        history: int = 1024,
        rule: str = "transformer_engine",
        margin: int = 0,
        newest: bool = False,
    ) -> None:
        super().__init__()
        self.layers = layers
        self.recipe = rule, margin, newest
        shape = _HISTORY + history, len(_CODES) * layers
        self.register_buffer("bits", torch.empty(shape, dtype=torch.int32, device="cuda"))
        for role, dtype in enumerate(_CODES):
            _ops.start_scaling(self.state, role * layers, layers, dtype)

    @property
    def state(self) -> Tensor:
        return self.bits.view(torch.float32)

    @property
    def amax_bits(self) -> Tensor:
        """To share scales between ranks, all-reduce this by its maximum before `update`."""
        return self.bits[_AMAX]

    @property
    def overflows(self) -> Tensor:
        """For each tensor, what the last update found: 0, 1 if codes clipped, 2 for Inf or NaN."""
        return self.state[_OVERFLOW]

    def update(self, found_inf: Tensor | None = None) -> None:
        """Call it once a step, after the backward pass."""
        _ops.update_scales(self.state, *self.recipe, found_inf)

    def quantize(self, x: Tensor, layer: int, role: int) -> tuple[Tensor, Tensor, Tensor]:
        """The codes of a matrix, the same transposed, and their scale."""
        if not 0 <= layer < self.layers:
            raise IndexError(f"rowfuse: layer {layer} is not among the state's {self.layers}")
        tensor = role * self.layers + layer
        codes, transposed = _ops.quantize_delayed(x, self.state, tensor, _CODES[role])
        return codes, transposed, self.state[_SCALE, tensor].clone()


class _Product(torch.autograd.Function):
    """x @ weight.T. An FP8 GEMM sums along the rows of both operands, hence the transposes."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, scaling: DelayedScaling, layer: int
    ) -> Tensor:
        x_codes, x_transposed, x_scale = scaling.quantize(x, layer, 0)
        w_codes, w_transposed, w_scale = scaling.quantize(weight, layer, 1)
        context.save_for_backward(x_transposed, x_scale, w_transposed, w_scale)
        context.scaling, context.layer, context.weight_dtype = scaling, layer, weight.dtype
        return torch._scaled_mm(x_codes, w_codes.t(), x_scale, w_scale, out_dtype=x.dtype)

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, None, None]:
        x_transposed, x_scale, w_transposed, w_scale = context.saved_tensors
        codes, transposed, scale = context.scaling.quantize(dy, context.layer, 2)
        dx = torch._scaled_mm(codes, w_transposed.t(), scale, w_scale, out_dtype=dy.dtype)
        dweight = torch._scaled_mm(
            transposed, x_transposed.t(), scale, x_scale, out_dtype=context.weight_dtype
        )
        return dx, dweight, None, None


class Fp8Linear(nn.Linear):
    """All three products run in FP8. The sizes and the number of tokens are multiples of 16."""

    def __init__(
        self, inputs: int, outputs: int, scaling: DelayedScaling, layer: int, bias: bool = True
    ) -> None:
        super().__init__(inputs, outputs, bias)
        # In a tuple, so that checkpoints do not hold the state once more for each layer.
        self.slot = scaling, layer

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, input.shape[-1])
        y: Tensor = _Product.apply(rows, self.weight, *self.slot)  # type: ignore[no-untyped-call]
        y = y.view(*input.shape[:-1], self.out_features)
        return y if self.bias is None else y + self.bias.to(y.dtype)
