"""The cases of rowfuse_bench, their inputs, and their formulas in plain PyTorch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from codings import CODINGS, Outputs
from torch import Tensor

EPS = 1e-6
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
FRONTS = ("add_rms_norm", "rms_norm", "layer_norm", "swiglu", "")


class Inputs(NamedTuple):
    x: Tensor
    residual: Tensor
    weight: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Case:
    """An operation is a front, a coding or both. Its outputs are the result or its codes and
    scales, then the sum if there is a residual."""

    name: str
    front: str
    coding: str
    dtype: str
    rows: int
    cols: int

    @staticmethod
    def parse(name: str) -> "Case":
        match = re.fullmatch(r"(\w+)/(\w+)/(?:([1-9]\d*)x)?([1-9]\d*)", name)
        if not match or match[2] not in DTYPES:
            raise ValueError(name)
        front = next(each for each in FRONTS if match[1].startswith(each))
        coding = match[1].removeprefix(front).lstrip("_")
        if coding and coding not in CODINGS:
            raise ValueError(name)
        return Case(name, front, coding, match[2], int(match[3] or 1), int(match[4]))

    def __str__(self) -> str:
        return self.name

    @property
    def operation(self) -> str:
        return self.name.partition("/")[0]

    @property
    def has_residual(self) -> bool:
        return self.front.startswith("add_")

    @property
    def bytes(self) -> int:
        size = DTYPES[self.dtype].itemsize
        cols = self.cols // 2 if self.front == "swiglu" else self.cols
        output = (
            CODINGS[self.coding].bytes(self.rows, cols) if self.coding else self.rows * cols * size
        )
        return self.rows * self.cols * size * (3 if self.has_residual else 1) + output

    def input_sets(self) -> list[Inputs]:
        """Enough for 400 MB, with one weight and bias. Each kind of input is one allocation."""

        def random(*shape: int) -> Tensor:
            return torch.randn(shape, dtype=DTYPES[self.dtype], device="cuda")

        sets = min(max(-(-400_000_000 // self.bytes), 2), 100)
        weight, bias = (random(self.cols if "norm" in self.front else 0) for _ in range(2))
        inputs = random(sets, self.rows, self.cols)
        residuals = random(sets, self.rows if self.has_residual else 0, self.cols)
        return [Inputs(x, r, weight, bias) for x, r in zip(inputs, residuals, strict=True)]

    def finish(self, y: Tensor, x: Tensor) -> Outputs:
        """The outputs, from the front's result and the input with its residual."""
        results = CODINGS[self.coding].encode(y.float()) if self.coding else (y.to(x.dtype),)
        return (*results, x) if self.has_residual else results

    def front_of(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        x = inputs.x + inputs.residual if self.has_residual else inputs.x
        y = x.float()
        if self.front == "swiglu":
            gate, up = y.chunk(2, -1)
            y = F.silu(gate) * up
        if self.front == "layer_norm":
            y = y - y.mean(-1, keepdim=True)
        if "norm" in self.front:
            y = y * torch.rsqrt(y.square().mean(-1, keepdim=True) + EPS) * inputs.weight.float()
        if self.front == "layer_norm":
            y = y + inputs.bias.float()
        return y, x

    def formula(self, inputs: Inputs) -> Outputs:
        """What torch.compile is given."""
        return self.finish(*self.front_of(inputs))

    def is_right(self, got: Outputs, exact: tuple[Tensor, Tensor]) -> bool:
        """Against `front_of`. Peers round at different points, so this allows for the output's
        rounding and a little more."""

        def close(a: Tensor, b: Tensor, limit: float) -> bool:
            return bool(
                torch.dist(a.float().reshape(b.shape), b.float()) <= limit * b.float().norm()
            )

        y, x = exact
        if self.has_residual and not close(got[-1], x, 0.01):
            return False
        if not self.coding:
            return close(got[0], y, 0.01)
        coding = CODINGS[self.coding]
        return close(coding.decode(got), y, coding.relative_error)


def suite_cases(suite: str) -> list[Case]:
    table = (Path(__file__).resolve().parents[1] / "cases.inc").read_text()
    rows = re.findall(r'\{"(\w+)", "([\w/]+)",', table)
    return [Case.parse(name) for part, name in rows if suite in (part, "all") and part != "norms"]
