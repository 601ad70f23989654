"""The report's tables: how each task fares through time, and where its failures stop."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from handiwork.evaluation.scores import failures_line
from handiwork.reports.aggregates import task_scores
from handiwork.reports.curves import resampled
from handiwork.reports.runs import Group
from handiwork.run.logger import BY_TASK

_COLUMNS = 24


class SuccessMap(NamedTuple):
    minutes: list[float]  # of each column
    rates: dict[str, list[float | None]]  # by task, with the worst at the end first


def success_map(group: Group) -> SuccessMap | None:
    """Each task's success in training through time, as the mean of the runs that got that far."""
    if not (tasks := _logged_tasks(group)):
        return None
    end = max(run.last("seconds") or 0.0 for run in group.runs)
    start = min(run.metrics["seconds"].min(initial=end) for run in group.runs)
    grid = np.linspace(start, end, _COLUMNS)
    rates = {}
    for task in tasks:
        key = f"charts/{task}_success_rate"
        mean = np.ma.masked_invalid(resampled(group.runs, "seconds", key, grid)).mean(axis=0)
        rates[task] = mean.tolist()
    ordered = sorted(rates.items(), key=lambda row: sum(rate or 0.0 for rate in row[1][-3:]))
    return SuccessMap((grid / 60).tolist(), dict(ordered))


class Diagnosis(NamedTuple):
    """One task, as the mean over a group's runs. What no run has is None."""

    task: str
    score: float | None
    failures: str  # where the final policies' stop
    success: float | None  # this and the rest are the latest in training
    stages: dict[str, float | None]  # by `BY_TASK`
    own: dict[str, float | None]  # the task's own metrics


def diagnoses(group: Group) -> list[Diagnosis]:
    """The worst tasks first."""
    scores = [task_scores(run) for run in group.runs]
    keys = list(
        dict.fromkeys(k for run in group.runs for k in run.metrics if k.startswith("tasks/"))
    )
    returned = (re.fullmatch(r"tasks/(.+-v\d+|.+\.py)_return", key) for key in keys)
    logged = *_logged_tasks(group), *(match[1] for match in returned if match)
    rows = []
    for task in dict.fromkeys([*(task for own in scores for task in own), *logged]):
        finals, stops = [own[task] for own in scores if task in own], Counter[str]()
        rates = [own["success_rate"] for own in finals if own["success_rate"] is not None]
        for own in finals:
            for stop, fraction in own.get("failures", {}).items():
                stops[stop] += fraction * (1 - own["success_rate"])
        failures = failures_line({s: n / stops.total() for s, n in stops.most_common() if n})
        prefix = f"tasks/{task}_"
        metrics = {k.removeprefix(prefix): latest(group, k) for k in keys if k.startswith(prefix)}
        stages = {name: metrics.pop(name, None) for name in BY_TASK}
        success, score = latest(group, f"charts/{task}_success_rate"), _mean(rates)
        rows.append(Diagnosis(task, score, failures, success, stages, metrics))
    return sorted(rows, key=lambda row: (row.score or 0.0, row.success or 0.0))


def learner_metrics(group: Group) -> dict[str, float | None]:
    """The latest of whatever the learner logged."""
    keys = dict.fromkeys(key for run in group.runs for key in run.metrics)
    ours = ("env_steps", "seconds", "tasks/", "evaluation/")
    own = (key for key in keys if not key.startswith(ours) and not key.endswith("_success_rate"))
    return {key: latest(group, key) for key in own}


def latest(group: Group, key: str) -> float | None:
    return _mean([value for run in group.runs if (value := run.last(key)) is not None])


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None


def _logged_tasks(group: Group) -> list[str]:
    keys = dict.fromkeys(key for run in group.runs for key in run.metrics)
    matches = (re.fullmatch(r"charts/(.+)_success_rate", key) for key in keys)
    return [match[1] for match in matches if match and match[1] not in ("mean", "mean_evaluation")]
