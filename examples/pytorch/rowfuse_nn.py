"""rowfuse's norms with autograd: functions, and modules that replace PyTorch's."""

from collections.abc import Sequence
from typing import Any

import rowfuse_torch  # noqa: F401 (registers the ops)
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_ops = torch.ops.rowfuse
_Gradients = tuple[Tensor | None, ...]


def _weight_for_backward(weight: Tensor | None, x: Tensor) -> Tensor:
    if weight is None:
        return x.new_ones(x.shape[-1])
    return weight if weight.dtype == x.dtype else weight.float()


def _wanted(context: Any, *gradients: Tensor | None) -> _Gradients:
    """One for each input; those past the given ones get None."""
    padded = (*gradients, *[None] * (len(context.needs_input_grad) - len(gradients)))
    pairs = zip(padded, context.needs_input_grad, strict=True)
    return tuple(each if needed else None for each, needed in pairs)


class _RowNorm(torch.autograd.Function):
    """With a residual it also returns the sum, which is all that it keeps of the two."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        residual: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
        centred: bool,
    ) -> Tensor | tuple[Tensor, Tensor]:
        context.eps, context.centred = eps, centred
        context.float_bias = bias is not None and bias.dtype != x.dtype
        y: Tensor
        if residual is None:
            y = (_ops.layer_norm if centred else _ops.rms_norm)(x, weight, bias, eps)
        else:
            add_and_norm = _ops.add_layer_norm if centred else _ops.add_rms_norm
            y, x = add_and_norm(x, residual, weight, bias, eps)
        context.save_for_backward(x, weight)
        return y if residual is None else (y, x)

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor, dsum: Tensor | None = None) -> _Gradients:
        x, weight = context.saved_tensors
        op = _ops.layer_norm_backward if context.centred else _ops.rms_norm_backward
        # Both gradients get the dtype of the weight that the op is given.
        weight = _weight_for_backward(weight, x)
        dx, *others = op(dy, x, weight.float() if context.float_bias else weight, context.eps, dsum)
        return _wanted(context, dx, dx, *others)


class _L2Norm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, gamma: Tensor | None, eps: float, floor: bool) -> Tensor:
        context.options = eps, floor
        context.save_for_backward(x, gamma)
        y: Tensor = _ops.l2_norm(x, gamma, eps, floor)
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> _Gradients:
        x, gamma = context.saved_tensors
        weight = _weight_for_backward(gamma, x).float()
        return _wanted(context, *_ops.l2_norm_backward(dy, x, weight, *context.options))


class _GroupNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        groups: int,
        eps: float,
        silu: bool,
    ) -> Tensor:
        context.groups, context.silu = groups, silu
        weight, bias = (None if each is None else each.to(x.dtype) for each in (weight, bias))
        results: tuple[Tensor, ...] = _ops.group_norm_saving(x, groups, weight, bias, eps, silu)
        y, mean, rstd = results
        context.save_for_backward(x, mean, rstd, weight, bias)
        return y

    @staticmethod
    @once_differentiable
    def backward(context: Any, dy: Tensor) -> _Gradients:
        x, mean, rstd, weight, bias = context.saved_tensors
        arguments = (dy, x, mean, rstd, context.groups, weight, bias, context.silu)
        return _wanted(context, *_ops.group_norm_backward(*arguments))


def _apply(function: type[torch.autograd.Function], *arguments: object) -> Any:
    return function.apply(*arguments)  # type: ignore[no-untyped-call]


def rms_norm(x: Tensor, weight: Tensor | None = None, eps: float = 1e-6) -> Tensor:
    y: Tensor = _apply(_RowNorm, x, None, weight, None, eps, False)
    return y


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    y: Tensor = _apply(_RowNorm, x, None, weight, bias, eps, True)
    return y


def gemma_rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return rms_norm(x, 1 + weight.float(), eps)


def add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor | None = None, eps: float = 1e-6
) -> tuple[Tensor, Tensor]:
    """The norm of x + residual, and that sum."""
    y, total = _apply(_RowNorm, x, residual, weight, None, eps, False)
    return y, total


def add_layer_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    y, total = _apply(_RowNorm, x, residual, weight, bias, eps, True)
    return y, total


def l2_norm(
    x: Tensor, gamma: Tensor | None = None, eps: float = 1e-12, floor: bool = False
) -> Tensor:
    y: Tensor = _apply(_L2Norm, x, gamma, eps, floor)
    return y


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    silu: bool = False,
) -> Tensor:
    y: Tensor = _apply(_GroupNorm, x, weight, bias, groups, eps, silu)
    return y


def _as_rows(x: Tensor, shape: Sequence[int]) -> Tensor:
    if tuple(x.shape[-len(shape) :]) != tuple(shape):
        raise ValueError(f"rowfuse: x: has shape {tuple(x.shape)}, which does not end in {shape}")
    return x.flatten(-len(shape))


def _flat(parameter: Tensor | None) -> Tensor | None:
    return None if parameter is None else parameter.flatten()


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        # PyTorch's default is that of the type in which it computes.
        eps = torch.finfo(torch.float32).eps if self.eps is None else self.eps
        return rms_norm(_as_rows(x, self.normalized_shape), _flat(self.weight), eps).view(x.shape)


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        rows = _as_rows(input, self.normalized_shape)
        return layer_norm(rows, _flat(self.weight), _flat(self.bias), self.eps).view(input.shape)


class GroupNorm(nn.GroupNorm):
    """It keeps channels last. Set `silu` to fuse that activation."""

    silu = False

    def forward(self, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps, self.silu)
