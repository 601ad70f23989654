"""What a sweep found: a row for each setting and task, and a line for each run and task."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from handiwork.errors import InputError
from handiwork.run.folder import RESULT_FILE
from handiwork.sweep.plan import Planned
from handiwork.sweep.statistics import Estimate, aggregate

ALL = "all"


class Outcome(NamedTuple):
    run: Planned
    path: Path | None
    result: dict[str, Any]  # empty if it failed
    failure: str

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        return (self.result.get("score") or {}).get("tasks", {})


class Row(NamedTuple):
    point: dict[str, str]
    task: str
    runs: int  # those with a score
    measure: str  # success_rate, or mean_return where a task reports no success
    iqm: Estimate
    mean: Estimate


def outcomes(
    runs: Sequence[Planned], finished: Mapping[str, Path], failures: Mapping[str, str]
) -> list[Outcome]:
    found = []
    for run in runs:
        path = finished.get(run.key)
        try:
            result = json.loads((path / RESULT_FILE).read_bytes()) if path else {}
        except ValueError:
            raise InputError(f"{path} has a damaged result; remove it to run it again") from None
        found.append(Outcome(run, path, result, failures.get(run.key, "")))
    return found


def rows(found: Sequence[Outcome]) -> list[Row]:
    """For each point of the grid, a row for each of the sweep's tasks, and one for them all."""
    points: dict[str, dict[str, list[Outcome]]] = {}
    for one in found:
        if one.scores:
            points.setdefault(repr(one.run.point), {}).setdefault(one.run.task, []).append(one)
    table = []
    for tasks in points.values():
        table += [_row(task, group) for task, group in tasks.items()]
        own = table[-len(tasks) :]
        if len(tasks) > 1 and all(row.measure == "success_rate" for row in own):
            table.append(_row(ALL, [one for group in tasks.values() for one in group]))
    return table


def _row(task: str, group: Sequence[Outcome]) -> Row:
    known = all(s["success_rate"] is not None for one in group for s in one.scores.values())
    measure = "success_rate" if known else "mean_return"
    strata: dict[tuple[str, str], list[float]] = {}
    for one in group:
        for name, score in one.scores.items():
            strata.setdefault((one.run.task, name), []).append(score[measure])
    scores = list(strata.values())
    iqm, mean = aggregate(scores, 0.25), aggregate(scores, 0.0)
    return Row(group[0].run.point, task, len(group), measure, iqm, mean)


def shown(table: Sequence[Row]) -> list[list[str]]:
    """A header and the rows, as people read them."""

    def cell(estimate: Estimate, measure: str) -> str:
        scale, unit = (100, "%") if measure == "success_rate" else (1, "")
        value, low, high = (f"{scale * (number or 0.0):.1f}" for number in estimate)
        return value + unit + ("" if estimate.low is None else f" ({low} to {high})")

    header = [*table[0].point, "Tasks", "Runs", "IQM (95% interval)", "Mean (95% interval)"]
    return [header] + [
        [*row.point.values(), row.task, str(row.runs), *(cell(e, row.measure) for e in row[-2:])]
        for row in table
    ]


def summary_csv(axes: Iterable[str], table: Sequence[Row]) -> bytes:
    figures = [name + end for name in ("iqm", "mean") for end in ("", "_low", "_high")]
    lines = [[*r.point.values(), r.task, r.runs, r.measure, *r.iqm, *r.mean] for r in table]
    return _csv([[*axes, "tasks", "runs", "measure", *figures], *lines])


def results_csv(axes: Iterable[str], found: Sequence[Outcome]) -> bytes:
    figures, costs = ("success_rate", "mean_return"), ("env_steps", "seconds")
    lines: list[list[Any]] = [[*axes, "tasks", "seed", "task", *figures, *costs, "run", "failure"]]
    for one in found:
        for name, score in (one.scores or {"": {}}).items():
            first = [*one.run.point.values(), one.run.task, one.run.seed, name]
            last = [one.path and one.path.name, one.failure]
            lines.append([*first, *map(score.get, figures), *map(one.result.get, costs), *last])
    return _csv(lines)


def _csv(lines: Iterable[Iterable[Any]]) -> bytes:
    """With a byte-order mark, without which Excel does not take the file for UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, line) for line in lines)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(cell: Any) -> Any:
    """An apostrophe before text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if re.fullmatch(r"-\d+\.?\d*(e[-+]\d+)?", cell) else f"'{cell}"
