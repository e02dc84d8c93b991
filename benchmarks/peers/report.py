"""The table and the chart of a comparison."""

from dataclasses import dataclass, field
from pathlib import Path

import matplotlib.pyplot as plt
from cases import Case


@dataclass
class Result:
    """Times are in microseconds. A contender without the operation is in neither dict."""

    case: Case
    floor: float
    times: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def best_peer(self) -> str | None:
        peers = [name for name in self.times if name != "rowfuse"]
        return min(peers, key=self.times.__getitem__, default=None)


def table(results: list[Result], names: list[str]) -> str:
    """Markdown, followed by each distinct reason why a contender could not be run."""
    lines = [
        "| " + " | ".join(["Case", "Floor", *names, "Best peer / rowfuse"]) + " |",
        "|---|" + "--:|" * (len(names) + 2),
    ]
    reasons: dict[tuple[str, str], list[Case]] = {}
    for result in results:
        cells = [f"`{result.case}`", f"{result.floor:.2f}"]
        for name in names:
            missing = "failed" if name in result.failures else ""
            cells.append(f"{result.times[name]:.2f}" if name in result.times else missing)
        peer, ours = result.best_peer(), result.times.get("rowfuse")
        cells.append(f"{result.times[peer] / ours:.2f}" if peer and ours else "")
        lines.append("| " + " | ".join(cells) + " |")
        for name_and_reason in result.failures.items():
            reasons.setdefault(name_and_reason, []).append(result.case)
    lines.append("")
    for (name, reason), cases in reasons.items():
        lines.append(f"- {name} failed in {len(cases)} cases, such as `{cases[0]}`: {reason}")
    return "\n".join(lines) + "\n"


def draw_chart(results: list[Result], title: str, path: Path) -> None:
    """Time / floor for rowfuse and for the best peer of each case."""
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.25 * len(results)), layout="constrained")
    for row, result in enumerate(results):
        for name, shift, colour in (
            ("rowfuse", -0.2, "#1b6ca8"),
            (result.best_peer(), 0.2, "#b8b8b8"),
        ):
            if name in result.times:
                label = "rowfuse" if name == "rowfuse" else "best peer"
                ratio = result.times[name] / result.floor
                bars = axes.barh(
                    row + shift, ratio, 0.4, color=colour, label=None if row else label
                )
                if name != "rowfuse":
                    axes.bar_label(bars, [name], padding=3, fontsize=6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(results)), [str(result.case) for result in results], fontsize=7)
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.margins(x=0.15)
    axes.set_xlabel("time / copy floor (lower is better)")
    axes.set_title(title, fontsize=10)
    axes.legend(loc="upper right")
    figure.savefig(path, dpi=130)
    plt.close(figure)
