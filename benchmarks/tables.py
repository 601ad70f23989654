"""Rebuild the tables of docs/results.md from the records; ``--check`` only compares."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).resolve().parent / "results"
PAGE = RESULTS.parent.parent / "docs" / "results.md"


def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text())


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def training() -> str:
    rows = [
        (
            record["task"],
            run["seed"],
            f"{run['env_steps']:,}",
            f"{run['seconds']:.0f} s",
            f"{run['training_goals']['success_rate']:.1%}",
            f"{run['unseen_goals']['success_rate']:.1%}",
            f"{run['stock_steps_per_second']:,}",
        )
        for record in (read(path.stem) for path in sorted(RESULTS.glob("ppo-*.json"), key=str))
        for run in record["runs"]
    ]
    header = ("Tasks", "Seed", "Steps", "Time", "Training goals", "Unseen goals", "Stock steps/s")
    return table(header, rows)


def mt10() -> str:
    runs = read("ppo-MT10")["runs"]
    rows = [
        [task]
        + [
            " / ".join(f"{run[goals]['tasks'][task]:.0%}" for run in runs)
            for goals in ("training_goals", "unseen_goals")
        ]
        for task in runs[0]["training_goals"]["tasks"]
    ]
    return table(("Task", "Training goals, by seed", "Unseen goals, by seed"), rows)


def simulator() -> str:
    speeds = read("simulator")["steps_per_second"]
    bases = ("stock", "bare physics", "native, 1 thread", "EnvPool, 2 threads")
    rows = [
        (name, f"{speed:,}", *(f"{speed / speeds[base]:.2f}" for base in bases))
        for name, speed in speeds.items()
    ]
    return table(("Simulator", "Steps/s", *(f"÷ {base}" for base in bases)), rows)


def startup() -> str:
    times = read("startup")["seconds"]
    rows = [(task, f"{each['empty']} s", f"{each['warm']} s") for task, each in times.items()]
    return table(("Tasks", "Empty cache", "Warm cache"), rows)


def memory() -> str:
    sizes = read("startup")["mt50_megabytes"]
    return table(("MT50 pool", "Peak memory"), [(name, f"{mb:,} MB") for name, mb in sizes.items()])


def main() -> None:
    text = rebuilt = PAGE.read_text(encoding="utf-8")
    for build in (training, mt10, simulator, startup, memory):
        marker = f"<!-- {build.__name__} -->\n"
        rebuilt, found = re.subn(rf"{marker}(\|.*\n)*", marker + build(), rebuilt)
        if found != 1:
            sys.exit(f"docs/results.md needs one {marker}")
    if "--check" not in sys.argv:
        PAGE.write_text(rebuilt, encoding="utf-8")
    elif rebuilt != text:
        sys.exit("docs/results.md is out of date; run benchmarks/tables.py")


if __name__ == "__main__":
    main()
