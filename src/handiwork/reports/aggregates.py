"""Final scores over seeds: means, IQMs, performance profiles and probabilities of improvement.

These are the measures of Agarwal et al. (arXiv 2108.13264), with `intervals`' own intervals.
Nothing is pooled across groups, and only groups that were scored alike are compared.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handiwork.evaluation.intervals import Estimate, improvement, over_seeds
from handiwork.reports.runs import Group, StoredRun
from handiwork.reports.spreadsheets import as_csv
from handiwork.reports.text_tables import Table
from handiwork.sim.pool import Floats

# The keys of an evaluation that say how it was made.
CONDITIONS = (
    *("sim", "goal_seed", "protocol", "overrides", "split", "vary", "tremble", "frames"),
    *("robot", "control"),
)
MAX_COMPARED = 25  # groups in one table of probabilities
RULES = "Only runs marked so kept the published rules; the rest could use any means."
_ONE_SEED = "A group of one seed has no interval, since one run cannot show how seeds differ."
_INTERVALS = (
    "Scores are the final policies', one for each run and task. The interquartile mean (IQM) is "
    "that of their middle half. In brackets are 95% intervals over seeds."
)


@dataclass(frozen=True)
class Aggregate:
    number: int  # the group's, from 0
    name: str
    title: str  # the tasks, and any unusual condition that they were scored under
    conditions: str  # equal where scores can be compared
    steps: int
    tasks: tuple[str, ...]
    scores: Floats  # (runs, tasks)
    rates: bool  # they are success rates, and not returns
    unscored: int  # runs that have no score yet

    @cached_property
    def mean(self) -> Estimate:
        return over_seeds([self.scores], 0.0, self.rates)

    @cached_property
    def iqm(self) -> Estimate:
        return over_seeds([self.scores], 0.25, self.rates)

    def on_task(self, task: int) -> Estimate:
        return over_seeds([self.scores[:, [task]]], 0.0, self.rates)

    def profile(self, levels: Floats) -> Floats:
        """Shape (runs, levels): the fraction of each run's scores above each level."""
        return (self.scores[..., None] > levels).mean(axis=1)


def task_scores(run: StoredRun) -> dict[str, dict[str, Any]]:
    """By task, the run's headline score: on an ML suite the held-out one. Empty if it has none."""
    with suppress(TypeError, KeyError, AttributeError, ValueError):  # none, or edited by hand
        tasks = (run.held_out or run.score)["tasks"]  # type: ignore[index]
        figures = [
            (own["success_rate"] or 0.0, own["mean_return"], *own.get("failures", {}).values())
            for own in tasks.values()
        ]
        if np.isfinite(np.array([number for own in figures for number in own])).all():
            return dict(tasks)
    return {}


def of_groups(groups: Sequence[Group], names: Sequence[str]) -> list[Aggregate]:
    """One for each group with a score; more, if other releases scored some runs otherwise."""
    found = []
    for number, (group, name) in enumerate(zip(groups, names, strict=True)):
        alike: dict[str, list[StoredRun]] = {}
        for run in filter(task_scores, group.runs):
            alike.setdefault(_conditions(run), []).append(run)
        unscored = len(group.runs) - sum(map(len, alike.values()))
        for conditions, runs in alike.items():
            each = list(map(task_scores, runs))
            rates = all(s["success_rate"] is not None for own in each for s in own.values())
            measure, tasks = "success_rate" if rates else "mean_return", tuple(each[0])
            scores = np.array([[own[task][measure] for task in tasks] for own in each], float)
            steps = round(np.mean([run.last("env_steps") or 0.0 for run in runs]))
            about = name, _title(runs[0]), f"{conditions} {measure}", steps
            found.append(Aggregate(number, *about, tasks, scores, rates, unscored))
    return found


def _conditions(run: StoredRun) -> str:
    score = run.held_out or run.score or {}
    how = [score.get(name) for name in CONDITIONS]
    how[CONDITIONS.index("protocol")] = score.get("protocol", "official")
    task = (run.settings.get(name) for name in ("task", "task digest", "task folder", "protocol"))
    return repr([*task, list(score["tasks"]), *how])


def _title(run: StoredRun) -> str:
    score = run.held_out or run.score or {}
    notes = [run.settings.get("task"), *["held out"] * bool(run.held_out), *score.get("vary", ())]
    notes += ["published rules"] * bool(run.settings.get("protocol"))
    return ", ".join(map(str, notes + [f"tremble {score.get('tremble')}"] * ("tremble" in score)))


def comparable(scored: Sequence[Aggregate]) -> list[list[Aggregate]]:
    sets: dict[str, list[Aggregate]] = {}
    for one in scored:
        sets.setdefault(one.conditions, []).append(one)
    return list(sets.values())


def summary(scored: Sequence[Aggregate]) -> Table:
    lines = [["Method", "Tasks", "Steps", "Seeds", "Mean", "IQM"]]
    for one in scored:
        figures = (estimate.shown(one.rates) for estimate in (one.mean, one.iqm))
        lines.append([one.name, one.title, f"{one.steps:,}", str(len(one.scores)), *figures])
    notes = [_INTERVALS] + [_ONE_SEED] * any(len(one.scores) == 1 for one in scored)
    notes.append(RULES)
    if unscored := sum({one.number: one.unscored for one in scored}.values()):
        notes.append(f"Runs that have no score yet, and are left out: {unscored}.")
    return Table(lines, "Scores", notes)


def tables(scored: Sequence[Aggregate], by_task: bool = True) -> list[Table]:
    """The summary, and for groups that can be compared, improvement and each task."""
    found = [summary(scored)]
    for alike in comparable(scored):
        if 1 < len(alike) <= MAX_COMPARED:
            found.append(_improvements(alike))
        if by_task and len(alike[0].tasks) > 1:
            rows = [
                [task, *(one.on_task(number).shown(one.rates) for one in alike)]
                for number, task in enumerate(alike[0].tasks)
            ]
            header = ["Task", *(one.name for one in alike)]
            found.append(Table([header, *rows], f"Each task of {alike[0].title}"))
    return found


def _improvements(alike: Sequence[Aggregate]) -> Table:
    rows = [
        [a.name, *("" if a is b else improvement(a.scores, b.scores).shown(True) for b in alike)]
        for a in alike
    ]
    note = "The probability that a run of the row beats a run of the column, on a random task."
    title = f"Probability of improvement on {alike[0].title}"
    return Table([["", *(one.name for one in alike)], *rows], title, [note])


def to_csv(scored: Sequence[Aggregate]) -> bytes:
    """A line for each figure: over all tasks, on each task, and against each other group."""
    header = "method tasks env_steps seeds measure statistic task over value low high note"
    lines: list[list[Any]] = [[*header.split()]]
    for alike in comparable(scored):
        for one in alike:
            measure, note = "success_rate" if one.rates else "mean_return", _ONE_SEED
            figures = [("mean", "", "", one.mean), ("iqm", "", "", one.iqm)]
            if len(one.tasks) > 1:
                figures += [("mean", task, "", one.on_task(n)) for n, task in enumerate(one.tasks)]
            figures += [
                (
                    "probability_of_improvement",
                    "",
                    other.name,
                    improvement(one.scores, other.scores),
                )
                for other in alike
                if other is not one and len(alike) <= MAX_COMPARED
            ]
            about = one.name, one.title, one.steps, len(one.scores), measure
            lines += [[*about, *what, *e, note * (e.low is None)] for *what, e in figures]
    return as_csv(lines)
