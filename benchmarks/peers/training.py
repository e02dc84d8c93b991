"""The training cases: backward passes, and casts with a transposed copy."""

import dataclasses
import functools
from collections.abc import Callable
from importlib import import_module

import torch
from cases import DTYPES, EPS, Case, Inputs
from codings import FP8, TENSOR_SCALE, Outputs
from torch import Tensor

BACKWARD, TRANSPOSING = "_backward", "_transpose_amax"


class BackwardCase(Case):
    """`residual` is dy. The outputs are dx, and the gradients of the weight and any bias."""

    @property
    def centred(self) -> bool:
        return self.front == "layer_norm"

    @property
    def bytes(self) -> int:
        return 3 * self.rows * self.cols * DTYPES[self.dtype].itemsize

    def input_sets(self) -> list[Inputs]:
        def with_statistics(t: Inputs) -> Inputs:
            x = t.x.float()
            mean = x.mean(-1, keepdim=True) * self.centred
            rstd = torch.rsqrt((x - mean).square().mean(-1, keepdim=True) + EPS)
            return t._replace(residual=torch.randn_like(t.x), saved=torch.stack([mean, rstd]))

        return [with_statistics(each) for each in super().input_sets()]

    def formula(self, inputs: Inputs) -> Outputs:
        dy, (mean, rstd) = inputs.residual.float(), inputs.saved
        normal = (inputs.x.float() - mean if self.centred else inputs.x.float()) * rstd
        g = dy * inputs.weight.float()
        dx = g - normal * (g * normal).mean(-1, keepdim=True)
        sums = [(dy * normal).sum(0)]
        if self.centred:
            dx = dx - g.mean(-1, keepdim=True)
            sums.append(dy.sum(0))
        return tuple(each.to(inputs.x.dtype) for each in (dx * rstd, *sums))

    def front_of(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        dx, dweight = self.formula(inputs)[:2]
        return dx, dweight

    def is_right(self, got: Outputs, exact: tuple[Tensor, Tensor]) -> bool:
        pairs = zip(got, exact, strict=False)
        return all(torch.dist(a.float(), b.float()) <= 0.02 * b.float().norm() for a, b in pairs)


class TransposingCase(Case):
    """The outputs are the codes, the same transposed, and for peers the amax."""

    @property
    def bytes(self) -> int:
        return super().bytes + self.rows * self.cols

    def finish(self, y: Tensor, x: Tensor) -> Outputs:
        (codes,) = super().finish(y, x)
        return codes, codes.t().contiguous(), y.abs().amax()

    def is_right(self, got: Outputs, exact: tuple[Tensor, Tensor]) -> bool:
        transposed = torch.equal(got[0].view(torch.uint8).t(), got[1].view(torch.uint8))
        return transposed and super().is_right(got[:1], exact)


def parse_case(name: str) -> Case:
    """Of any suite."""
    for suffix, kind in ((BACKWARD, BackwardCase), (TRANSPOSING, TransposingCase)):
        if suffix + "/" in name:
            forward = Case.parse(name.replace(suffix, ""))
            return kind(name, *dataclasses.astuple(forward)[1:])
    return Case.parse(name)


def _rowfuse(case: Case, state: Tensor, t: Inputs) -> Outputs:
    ops = torch.ops.rowfuse
    if isinstance(case, BackwardCase):
        op = ops.layer_norm_backward if case.centred else ops.rms_norm_backward
        return tuple(op(t.residual, t.x, t.weight, EPS))
    if case.front:
        return tuple(ops.rms_norm_delayed(t.x, t.weight, state, 0, EPS))
    return tuple(ops.quantize_delayed(t.x, state, 0, FP8))


def _eager(case: BackwardCase, t: Inputs) -> Outputs:
    aten, (mean, rstd) = torch.ops.aten, t.saved
    given = t.residual, t.x, [case.cols]
    if case.centred:
        return tuple(
            aten.native_layer_norm_backward(*given, mean, rstd, t.weight, t.bias, [True] * 3)
        )
    return tuple(aten._fused_rms_norm_backward(*given, rstd, t.weight, [True] * 2))


def _liger(case: BackwardCase, row_mode: bool, t: Inputs) -> Outputs:
    mean, rstd = t.saved.flatten(1)
    if case.centred:
        layer = import_module("liger_kernel.ops.layer_norm")
        return tuple(layer.layer_norm_backward(t.residual, t.x, t.weight, t.bias, mean, rstd))
    rms = import_module("liger_kernel.ops.rms_norm")
    settings = (
        rms._str_to_casting_mode["gemma"],
        *rms.calculate_settings(case.cols),
        False,
        row_mode,
    )
    return tuple(rms.rms_norm_backward(t.residual, t.x, t.weight, rstd, 0.0, *settings))


def training_runs(contender: str, case: Case) -> list[Callable[[Inputs], Outputs]] | None:
    """None if the contender runs the case as it does any other."""
    if type(case) is Case or contender.startswith("compile"):
        return None
    if contender == "rowfuse":
        import_module("rowfuse_torch")
        state = torch.zeros(6, 1, device="cuda")
        state[0] = TENSOR_SCALE
        return [functools.partial(_rowfuse, case, state)]
    if not isinstance(case, BackwardCase):
        return None if contender == "eager" else []
    if contender == "Liger":
        return [functools.partial(_liger, case, mode) for mode in {True, case.centred}]
    return [functools.partial(_eager, case)] if contender == "eager" else []
