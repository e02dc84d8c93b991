"""Importing this builds the extension if needed and registers `torch.ops.rowfuse`."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

_Results = Tensor | tuple[Tensor, ...]


def _build() -> None:
    directory = ROOT / "build" / "pytorch"
    directory.mkdir(parents=True, exist_ok=True)
    cpp_extension.load(
        name="rowfuse_ops",
        sources=sorted(str(path) for path in HERE.rglob("*.cu")),
        extra_include_paths=[str(ROOT / "include")],
        extra_cuda_cflags=["-O3", "-DNDEBUG"],
        build_directory=str(directory),
        is_python_module=False,
    )


def _refuse_gradients(*arguments: object) -> None:
    """The check of the real ops, for those that torch.compile traces."""
    tensors = (each for each in arguments if isinstance(each, Tensor))
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        raise RuntimeError(
            "rowfuse: these ops have no backward pass; call them under torch.no_grad()"
        )


def _codes(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return x.new_empty(x.shape, dtype=dtype or torch.float8_e4m3fn)


def _scales(x: Tensor, axes: int = 1) -> Tensor:
    return x.new_empty(x.shape[:-axes], dtype=torch.float32)


def _fake_norm(*, fp8: bool, returns_sum: bool, axes_position: int) -> Callable[..., _Results]:
    def fake(x: Tensor, *arguments: object) -> _Results:
        _refuse_gradients(x, *arguments)
        axes = arguments[axes_position] if len(arguments) > axes_position else 1
        assert isinstance(axes, int)
        results = [_codes(x), _scales(x, axes)] if fp8 else [x.new_empty(x.shape)]
        if returns_sum:
            results.append(x.new_empty(x.shape))
        return tuple(results) if len(results) > 1 else results[0]

    return fake


def _fake_convert(x: Tensor, dtype: torch.dtype) -> Tensor:
    _refuse_gradients(x)
    return _codes(x, dtype)


def _fake_quantize_static(x: Tensor, scale: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    _refuse_gradients(x, scale)
    return _codes(x, dtype)


def _fake_quantize_per_row(x: Tensor, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    _refuse_gradients(x)
    return _codes(x, dtype), _scales(x)


def _register_fakes() -> None:
    register = torch.library.register_fake
    for norm in ("rms_norm", "layer_norm"):
        for prefix in ("", "add_", "accumulate_"):
            for suffix in ("", "_fp8"):
                fake = _fake_norm(
                    fp8=bool(suffix), returns_sum=prefix == "add_", axes_position=4 if prefix else 3
                )
                register(f"rowfuse::{prefix}{norm}{suffix}", fake)
    register("rowfuse::convert", _fake_convert)
    register("rowfuse::quantize_static", _fake_quantize_static)
    register("rowfuse::quantize_per_row", _fake_quantize_per_row)


_build()
_register_fakes()
