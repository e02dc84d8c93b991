"""Times rowfuse, the copy floor and each installed peer, and writes a table and a chart."""

import argparse
import sys
from pathlib import Path

import torch
from cases import Case, Inputs, suite_names
from contenders import CONTENDERS
from report import Result, draw_chart, table
from timing import ROOT, time_floor, time_run
from training import parse_case, training_runs


def time_contender(name: str, case: Case) -> float | None:
    """Its best time among the ways in which it runs the case, each checked first."""
    times = []
    runs = training_runs(name, case)
    for run in CONTENDERS[name](case) if runs is None else runs:
        sets = case.input_sets()
        expected = case.front_of(Inputs(*(each.clone() for each in sets[0])))
        if not case.is_right(run(sets[0]), expected):
            raise ArithmeticError("its output disagrees with the formula")
        times.append(time_run(run, sets))
    return min(times, default=None)


def measure(case: Case, names: list[str]) -> Result:
    result = Result(case, time_floor(case))
    for name in names:
        try:
            time = time_contender(name, case)
        except Exception as error:  # A peer may be missing, or refuse a shape.
            if name == "rowfuse":
                raise
            first_line = str(error).strip().partition("\n")[0]
            result.failures[name] = f"{type(error).__name__}: {first_line[:200]}"
        else:
            if time is not None:
                result.times[name] = time
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--case",
        type=parse_case,
        action="append",
        metavar="OP/DTYPE/SHAPE",
        help="repeatable; replaces the suite",
    )
    parser.add_argument(
        "--suite", choices=["core", "quantizers", "norms", "training", "all"], default="all"
    )
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "peers", help="a folder")
    arguments = parser.parse_args()
    sys.path.append(str(ROOT / "examples" / "pytorch"))
    torch.set_grad_enabled(False)
    arguments.out.mkdir(parents=True, exist_ok=True)

    cases = arguments.case or [parse_case(name) for name in suite_names(arguments.suite)]
    results = []
    for number, case in enumerate(cases, 1):
        results.append(measure(case, arguments.only))
        times = ", ".join(f"{name} {time:.2f}" for name, time in results[-1].times.items())
        print(f"[{number}/{len(cases)}] {case}: floor {results[-1].floor:.2f}, {times}", flush=True)
        (arguments.out / "peers.md").write_text(table(results, arguments.only))
    draw_chart(results, torch.cuda.get_device_name(), arguments.out / "peers.png")
    print(f"Wrote peers.md and peers.png to {arguments.out}")


if __name__ == "__main__":
    main()
