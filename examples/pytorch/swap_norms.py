"""Swaps a Hugging Face model's norms for rowfuse's, and reports the difference and the time."""

import argparse
import copy
import statistics
from collections.abc import Callable
from dataclasses import dataclass

import rowfuse_torch  # noqa: F401 (registers the ops)
import torch
import transformers
from torch import Tensor, nn


class FusedNorm(nn.Module):
    """Runs a rowfuse op with the parameters of the module that it replaces."""

    def __init__(self, op: Callable[..., Tensor], original: nn.Module, eps: float) -> None:
        super().__init__()
        self.op = op
        self.weight = original.weight
        self.bias = getattr(original, "bias", None)
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return self.op(x, self.weight, self.bias, self.eps)


def _gemma_norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
    y: Tensor = torch.ops.rowfuse.gemma_rms_norm.default(x, weight, eps)
    return y


def _replacement_for(module: nn.Module) -> FusedNorm | None:
    """A module that computes the same, if there is one.

    Class names do not settle that (Gemma's RMSNorm multiplies by 1 + w), so each is tried.
    """
    weight = getattr(module, "weight", None)
    eps = getattr(module, "variance_epsilon", getattr(module, "eps", None))
    if not isinstance(weight, Tensor) or weight.dim() != 1 or not isinstance(eps, float):
        return None
    x = torch.randn(2, 3, len(weight), device=weight.device, dtype=weight.dtype) + 1
    probe = copy.deepcopy(module)
    for parameter in probe.parameters():
        parameter.uniform_(0.5, 1.5)  # A large w would pass for 1 + w.
    try:
        expected = probe(x)
    except (TypeError, RuntimeError, ValueError):  # It needs a gate, or has other axes.
        return None
    ops = torch.ops.rowfuse
    for op in (ops.rms_norm.default, ops.layer_norm.default, _gemma_norm):
        if _relative_error(FusedNorm(op, probe, eps)(x), expected) < 4 * torch.finfo(x.dtype).eps:
            return FusedNorm(op, module, eps)
    return None


def _relative_error(got: Tensor, expected: Tensor) -> float:
    return float((got.double() - expected.double()).norm() / expected.double().norm())


@torch.no_grad()
def swap_norms(model: nn.Module) -> tuple[int, int]:
    """Swaps what it can, in place. Returns how many norms it swapped, and how many it kept."""
    swapped = kept = 0
    for name, module in list(model.named_modules()):
        if not type(module).__name__.endswith("Norm"):
            continue
        replacement = _replacement_for(module)
        if replacement is None:
            kept += 1
        else:
            model.set_submodule(name, replacement)
            swapped += 1
    return swapped, kept


def _milliseconds(run: Callable[[], object]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
    times = []
    for _ in range(25):
        start.record()
        run()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop))
    return float(statistics.median(times[4:]))


@dataclass
class Report:
    """Errors are relative, in the last hidden state, against the model in float64."""

    swapped: int
    kept: int
    difference: float
    error_before: float
    error_after: float
    milliseconds_before: float
    milliseconds_after: float


@torch.no_grad()
def compare(model: nn.Module, tokens: Tensor) -> Report:
    """Swaps the norms of `model`, and runs it on `tokens` before and after."""

    def run(which: nn.Module = model) -> Tensor:
        hidden: Tensor = which(tokens)[0]
        return hidden

    exact = run(copy.deepcopy(model).double())
    before, time_before = run(), _milliseconds(run)
    swapped, kept = swap_norms(model)
    after, time_after = run(), _milliseconds(run)
    difference = _relative_error(after, before)
    errors = _relative_error(before, exact), _relative_error(after, exact)
    return Report(swapped, kept, difference, *errors, time_before, time_after)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=256)
    arguments = parser.parse_args()

    dtype = getattr(torch, arguments.dtype)
    model = transformers.AutoModel.from_pretrained(arguments.model, dtype=dtype).cuda().eval()
    torch.manual_seed(0)
    shape = (arguments.batch, arguments.tokens)
    report = compare(model, torch.randint(model.config.vocab_size, shape, device="cuda"))
    print(f"norms       {report.swapped} swapped, {report.kept} kept")
    print(f"difference  {report.difference:.2e}, relative, in the last hidden state")
    print(f"error       {report.error_before:.2e} -> {report.error_after:.2e} against float64")
    print(f"time        {report.milliseconds_before:.3f} -> {report.milliseconds_after:.3f} ms")


if __name__ == "__main__":
    main()
