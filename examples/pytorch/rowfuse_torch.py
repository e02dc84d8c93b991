"""Importing this builds the extension if needed and registers `torch.ops.rowfuse`."""

from pathlib import Path

from rowfuse_fakes import register_fakes
from torch.utils import cpp_extension

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def _build() -> None:
    directory = ROOT / "build" / "pytorch"
    directory.mkdir(parents=True, exist_ok=True)
    # The slowest files go first, so that none is left to compile alone.
    sources = [*sorted(HERE.glob("*.cu")), *sorted(HERE.glob("kernels/*.cu"), reverse=True)]
    cpp_extension.load(
        name="rowfuse_ops",
        sources=[str(path) for path in sources],
        extra_include_paths=[str(ROOT / "include")],
        extra_cuda_cflags=["-O3", "-DNDEBUG"],
        build_directory=str(directory),
        is_python_module=False,
    )


_build()
register_fakes()
