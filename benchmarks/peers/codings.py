"""The quantizers in plain PyTorch, written for speed: they multiply by a reciprocal."""

from dataclasses import dataclass

import torch
from torch import Tensor

FP8 = torch.float8_e4m3fn
TENSOR_SCALE = 0.01

Outputs = tuple[Tensor, ...]


@dataclass(frozen=True)
class Fp8:
    """A float scale for each `down` x `across` elements, where 0 is the whole axis."""

    down: int
    across: int
    scale_bytes = 4
    code_bits = 8
    relative_error = 0.04
    largest = float("inf")

    def bytes(self, rows: int, cols: int) -> int:
        scales = -(-rows // (self.down or rows)) * -(-cols // (self.across or cols))
        return rows * cols * self.code_bits // 8 + scales * self.scale_bytes

    def scopes(self, y: Tensor) -> Tensor:
        """Each scope lies along axes 1 and 3. Codes keep this shape, in which they fuse best."""
        rows, cols = y.shape
        down, across = min(self.down or rows, rows), self.across or cols
        return y.view(-1, 1, 1, across) if down == 1 else y.view(-1, down, cols // across, across)

    def peaks(self, y: Tensor) -> Tensor:
        return self.scopes(y).abs().amax((1, 3), keepdim=True)

    def times(self, y: Tensor, factors: Tensor) -> Tensor:
        scopes = self.scopes(y)
        return scopes * factors.view(scopes.shape[0], 1, -1, 1)

    def encode(self, y: Tensor) -> Outputs:
        scales = self.peaks(y).clamp(min=1e-30) / 448
        return self.times(y, scales.reciprocal()).to(FP8).view_as(y), scales

    def decode(self, outputs: Outputs) -> Tensor:
        return self.times(outputs[0].float(), outputs[1].float())


class Mxfp8(Fp8):
    scale_bytes = 1

    def encode(self, y: Tensor) -> Outputs:
        exponents = ((self.peaks(y) / 448).view(torch.int32) + 0x7FFFFF) >> 23
        factors = ((254 - exponents) << 23).view(torch.float32)
        return self.times(y, factors).to(FP8).view_as(y), exponents.to(torch.uint8)

    def decode(self, outputs: Outputs) -> Tensor:
        return self.times(outputs[0].float(), torch.exp2(outputs[1].view(torch.uint8) - 127.0))


class Nvfp4(Fp8):
    scale_bytes = 1
    code_bits = 4
    relative_error = 0.12

    def encode(self, y: Tensor) -> Outputs:
        scales = (self.peaks(y) / (6 * TENSOR_SCALE)).clamp(2**-6, 448).to(FP8)
        scaled = self.times(y, (scales.float() * TENSOR_SCALE).reciprocal())
        size = scaled.abs()
        steps = torch.minimum(2 * size, size + 2).minimum(size / 2 + 4).clamp(max=7).round()
        codes = steps.to(torch.uint8) + 8 * (scaled < 0).to(torch.uint8)
        return (codes[..., 0::2] + 16 * codes[..., 1::2]).view(len(y), -1), scales

    def decode(self, outputs: Outputs) -> Tensor:
        pairs = outputs[0].view(torch.uint8).int()
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=pairs.device)
        values = torch.cat([sizes, -sizes])[torch.stack([pairs & 15, pairs >> 4], -1).flatten(1)]
        return self.times(values, outputs[1].float() * TENSOR_SCALE)


class StaticFp8(Fp8):
    scale_bytes = 0
    largest = 448 * TENSOR_SCALE

    def encode(self, y: Tensor) -> Outputs:
        return ((y * (1 / TENSOR_SCALE)).clamp(-448, 448).to(FP8),)

    def decode(self, outputs: Outputs) -> Tensor:
        return outputs[0].float() * TENSOR_SCALE


class StochasticBf16(Fp8):
    scale_bytes = 0
    code_bits = 16
    relative_error = 0.01

    def encode(self, y: Tensor) -> Outputs:
        noise = torch.randint(1 << 16, y.shape, dtype=torch.int32, device=y.device)
        return (((y.view(torch.int32) + noise) & -(1 << 16)).view(torch.float32).bfloat16(),)

    def decode(self, outputs: Outputs) -> Tensor:
        return outputs[0]


CODINGS = {
    "fp8": StaticFp8(0, 0),
    "fp8_row": Fp8(1, 0),
    "fp8_group128": Fp8(1, 128),
    "fp8_block128": Fp8(128, 128),
    "fp8_tensor": Fp8(0, 0),
    "mxfp8": Mxfp8(1, 32),
    "nvfp4": Nvfp4(1, 16),
    "stochastic_bf16": StochasticBf16(0, 0),
}
