"""What every table is made with: records in, Markdown out."""

import json
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from handiwork.evaluation.intervals import binomial_interval

RESULTS = Path(__file__).resolve().parents[1] / "results"
PAGE = RESULTS.parent.parent / "docs" / "results.md"
USUAL_STOCK_SPEED = 3000  # steps a second, to which times are scaled


def read(name: str) -> Any:
    return json.loads((RESULTS / f"{name}.json").read_text())


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def percent(score: Any) -> str:
    return f"{score['success_rate']:.1%}"


def scaled_seconds(run: Any) -> float:
    return run["seconds"] * run["stock_steps_per_second"] / USUAL_STOCK_SPEED


def mean_speeds(tasks: list[Any]) -> tuple[float, ...]:
    """Steps a second over these tasks: of the stock simulator, and of exact and fast physics."""
    return tuple(
        statistics.harmonic_mean(task["steps_per_second"][kind] for task in tasks)
        for kind in ("stock", "exact", "fast")
    )


def runs_of(algorithm: str) -> list[tuple[str, Any]]:
    records = (read(path.stem) for path in sorted(RESULTS.glob(f"{algorithm}-*.json"), key=str))
    return [
        (record["task"] + (f", `{record['flags']}`" if "flags" in record else ""), run)
        for record in records
        for run in record["runs"]
    ]


def by_seed(scores: Iterable[Any], task: str) -> str:
    return " / ".join(f"{100 * score['tasks'][task]:.0f}" for score in scores)


def with_interval(score: Any, goals: int) -> str:
    low, high = binomial_interval(score["success_rate"], goals)
    return f"{percent(score)} ({low:.0%} to {high:.0%})"


def rates(runs: Iterable[Any], key: str) -> str:
    return " / ".join(f"{100 * run[key]:.0f}" for run in runs)


def fill(page: Path, tables: dict[str, str]) -> None:
    text = rebuilt = page.read_text(encoding="utf-8")
    for name, content in tables.items():
        marker = f"<!-- {name} -->\n"
        rebuilt, found = re.subn(rf"{marker}(\|.*\n)*", marker + content, rebuilt)
        if found != 1:
            sys.exit(f"{page.name} needs one {marker}")
    if "--check" not in sys.argv:
        page.write_text(rebuilt, encoding="utf-8")
    elif rebuilt != text:
        sys.exit(f"{page.name} is out of date; run {sys.argv[0]}")
