"""What a sweep found: a row for each setting and task, and a line for each run and task."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from handiwork.errors import InputError
from handiwork.evaluation.intervals import Estimate, over_seeds
from handiwork.files import without_folders
from handiwork.reports.aggregates import CONDITIONS
from handiwork.reports.spreadsheets import as_csv
from handiwork.run.folder import read_result
from handiwork.sweeps.plan import Planned

ALL = "all"
# Those of an absolute path within a message.
_FOLDERS = re.compile(r"(?<![\w:/.])(?:/|[A-Za-z]:\\)(?:[^/\\:;,'\"\n]+[/\\])+")


class Outcome(NamedTuple):
    run: Planned
    path: Path | None
    result: dict[str, Any]  # empty if it failed
    failure: str

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        return self.by_task("score")

    def by_task(self, figure: str) -> dict[str, dict[str, Any]]:
        return (self.result.get(figure) or {}).get("tasks", {})


class Row(NamedTuple):
    point: dict[str, str]
    task: str
    runs: int  # those with a score
    measure: str  # success_rate, or mean_return where a task reports no success
    iqm: Estimate
    mean: Estimate

    def cell(self, estimate: Estimate) -> str:
        return estimate.shown(self.measure == "success_rate")


def outcomes(
    runs: Sequence[Planned], finished: Mapping[str, Path], failures: Mapping[str, str]
) -> list[Outcome]:
    found = []
    for run in runs:
        path = finished.get(run.key)
        if (result := read_result(path) if path else {}) is None:
            raise InputError(f"{path} has a damaged result; remove it to run it again")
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
    scores: dict[str, list[list[float]]] = {}
    for one in group:
        scores.setdefault(one.run.task, []).append([s[measure] for s in one.scores.values()])
    iqm, mean = (over_seeds(list(scores.values()), trim, known) for trim in (0.25, 0.0))
    name = without_folders(task) + ", published rules" * bool(group[0].result.get("protocol"))
    return Row(group[0].run.point, name, len(group), measure, iqm, mean)


def best(found: Sequence[Outcome], table: Sequence[Row]) -> tuple[Planned | None, str]:
    """A run of the setting with the highest mean, and a sentence that names it or says why not."""
    points = {repr(one.run.point): one.run for one in found}
    if len(points) < 2:
        return None, ""
    if len({one.result.get("protocol") for one in found if one.scores}) > 1:
        return None, "No setting is named the best, since they trained under different rules"
    results = (one.result["score"] for one in found if one.scores)
    if len({repr([score.get(name) for name in CONDITIONS]) for score in results}) > 1:
        return None, (
            "No setting is named the best, since they were scored under different conditions. "
            "--eval-vary scores all under one variation"
        )
    lacking = {repr(one.run.point) for one in found if not one.scores}
    several = len({one.run.task for one in found}) > 1
    whole = [
        r
        for r in table
        if repr(r.point) not in lacking and (r.task.partition(",")[0] == ALL or not several)
    ]
    if not whole:
        return None, "No setting is named the best, since none has one score over all its runs"
    first, *rest = sorted(whole, key=lambda row: -row.mean.value)
    named = " ".join(map("=".join, first.point.items()))
    text = f"Best setting: {named}, with a mean of {first.cell(first.mean)}"
    if any(first.mean.low is None or first.mean.low <= (row.mean.high or 0.0) for row in rest):
        text += ", though these seeds cannot tell it from the next"
    return points[repr(first.point)], text


def shown(table: Sequence[Row]) -> list[list[str]]:
    """A header and the rows, as people read them."""
    header = [*table[0].point, "Tasks", "Runs", "IQM (95% interval)", "Mean (95% interval)"]
    return [header] + [
        [*row.point.values(), row.task, str(row.runs), *map(row.cell, row[-2:])] for row in table
    ]


def summary_csv(axes: Iterable[str], table: Sequence[Row]) -> bytes:
    figures = [name + end for name in ("iqm", "mean") for end in ("", "_low", "_high")]
    lines = [[*r.point.values(), r.task, r.runs, r.measure, *r.iqm, *r.mean] for r in table]
    return as_csv([[*axes, "tasks", "runs", "measure", *figures], *lines])


def results_csv(axes: Iterable[str], found: Sequence[Outcome]) -> bytes:
    figures, costs = ("success_rate", "mean_return"), ("env_steps", "seconds")
    others = ("unseen", "usual_physics")
    header = [*axes, "tasks", "seed", "task", *figures, *costs, "run", "failure"]
    lines: list[list[Any]] = [[*header, "steps_to_success", *(f"{n}_success_rate" for n in others)]]
    for one in found:
        for name, score in (one.scores or {"": {}}).items():
            line = [*one.run.point.values(), without_folders(one.run.task), one.run.seed, name]
            line += [*map(score.get, figures), *map(one.result.get, costs)]
            line += [one.path and one.path.name, _FOLDERS.sub("", one.failure)]
            rates = (one.by_task(other).get(name, {}).get("success_rate") for other in others)
            lines.append([*line, score.get("steps_to_success"), *rates])
    return as_csv(lines)
