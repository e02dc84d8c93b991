"""The cases of rowfuse_bench, their inputs, and their formulas in plain PyTorch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

EPS = 1e-6
FP8 = torch.float8_e4m3fn
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
OPERATIONS = ("rms_norm", "layer_norm", "add_rms_norm", "add_rms_norm_fp8_row", "fp8_row")


class Inputs(NamedTuple):
    x: Tensor
    residual: Tensor
    weight: Tensor
    bias: Tensor


# The result or its codes and scales, then the sum if there is a residual.
Outputs = tuple[Tensor, ...]


@dataclass(frozen=True)
class Case:
    operation: str
    dtype: str
    rows: int
    cols: int

    @staticmethod
    def parse(name: str) -> "Case":
        match = re.fullmatch(r"(\w+)/(\w+)/([1-9]\d*)x([1-9]\d*)", name)
        if not match or match[1] not in OPERATIONS or match[2] not in DTYPES:
            raise ValueError(name)
        return Case(match[1], match[2], int(match[3]), int(match[4]))

    def __str__(self) -> str:
        return f"{self.operation}/{self.dtype}/{self.rows}x{self.cols}"

    @property
    def has_residual(self) -> bool:
        return self.operation.startswith("add_")

    @property
    def is_quantized(self) -> bool:
        return self.operation.endswith("fp8_row")

    @property
    def bytes(self) -> int:
        size = DTYPES[self.dtype].itemsize
        output = self.cols + 4 if self.is_quantized else self.cols * size
        return self.rows * (self.cols * size * (3 if self.has_residual else 1) + output)

    def input_sets(self) -> list[Inputs]:
        """Enough for 400 MB, with one weight and bias."""

        def random(*shape: int) -> Tensor:
            return torch.randn(shape, dtype=DTYPES[self.dtype], device="cuda")

        weight, bias = random(self.cols), random(self.cols)
        residual_rows = self.rows if self.has_residual else 0
        return [
            Inputs(random(self.rows, self.cols), random(residual_rows, self.cols), weight, bias)
            for _ in range(min(max(-(-400_000_000 // self.bytes), 2), 100))
        ]

    def formula(self, inputs: Inputs) -> Outputs:
        """What torch.compile is given, and what every contender must agree with."""
        x = inputs.x + inputs.residual if self.has_residual else inputs.x
        y = x.float()
        if self.operation == "layer_norm":
            y = y - y.mean(-1, keepdim=True)
        if "norm" in self.operation:
            y = y * torch.rsqrt(y.square().mean(-1, keepdim=True) + EPS) * inputs.weight.float()
        if self.operation == "layer_norm":
            y = y + inputs.bias.float()
        results = quantize(y) if self.is_quantized else (y.to(x.dtype),)
        return (*results, x) if self.has_residual else results

    def agree(self, got: Outputs, expected: Outputs) -> bool:
        """Peers round at different points, so this allows for about one rounding of the output."""

        def decoded(outputs: Outputs) -> list[Tensor]:
            floats = [each.float().reshape(self.rows, -1) for each in outputs]
            return [floats[0] * floats[1], *floats[2:]] if self.is_quantized else floats

        limit = 0.04 if self.is_quantized else 0.01
        pairs = zip(decoded(got), decoded(expected), strict=True)
        return all(bool(torch.dist(a, b) <= limit * b.square().sum().sqrt()) for a, b in pairs)


def quantize(y: Tensor) -> Outputs:
    scales = (y.abs().amax(-1, keepdim=True).float() / 448).clamp(min=2.0**-126)
    return (y / scales).clamp(-448, 448).to(FP8), scales


def core_cases() -> list[Case]:
    table = (Path(__file__).resolve().parents[1] / "core_cases.inc").read_text()
    rows = re.findall(r'\{"(\w+)", (\d+), (\d+),', table)
    return [Case(operation, "bf16", int(count), int(cols)) for operation, count, cols in rows]
