"""Times rowfuse_bench's operations at widths from 1 to 2^20, and draws time / floor."""

import argparse
import json
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt

ELEMENTS = 1 << 25


def widths() -> list[int]:
    """Plans change at powers of two: each, its odd and aligned neighbours, and a width between."""
    powers = [1 << exponent for exponent in range(21)]
    around = {w for p in powers for w in (p - 1, p, p + 1, p + 8, p * 3 // 2)}
    return sorted(width for width in around if 1 <= width <= powers[-1])


def draw(report: Path, chart: Path) -> None:
    points: dict[str, list[tuple[int, float]]] = {}
    for case in json.loads(report.read_text())["benchmarks"]:
        operation, _, shape = case["name"].split("/")[:3]
        width = int(shape.partition("x")[2])
        label = f"{operation}, {'other widths' if width % 8 else 'multiples of 8'}"
        points.setdefault(label, []).append((width, case["floor_ratio"]))
    figure, axes = plt.subplots(figsize=(9, 4.5), layout="constrained")
    for label, line in sorted(points.items()):
        axes.plot(*zip(*line, strict=True), ".-" if "of 8" in label else ".:", label=label)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    ticks = [1, 1.25, 1.5, 2, 3, 4, 8, 16, 32]
    axes.set_yticks(ticks, [str(tick) for tick in ticks])
    axes.set(xlabel="columns", ylabel="time / copy floor (lower is better)")
    axes.grid(linewidth=0.3)
    axes.legend()
    figure.savefig(chart, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="*", default=["rms_norm", "layer_norm"])
    parser.add_argument("--bench", type=Path, default=Path("build/bench/rowfuse_bench"))
    parser.add_argument("--out", type=Path, default=Path("build/widths"), help="a folder")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    report = arguments.out / "widths.json"
    cases = [
        f"--case={operation}/bf16/{ELEMENTS // width}x{width}"
        for operation in arguments.operations
        for width in widths()
    ]
    subprocess.run([arguments.bench, *cases, f"--benchmark_out={report}"], check=True)
    draw(report, arguments.out / "widths.png")


if __name__ == "__main__":
    main()
