"""The report's tables: success by task and time, and the settings that differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handiwork.reports.curves import SUCCESS, resampled
from handiwork.reports.runs import Group
from handiwork.run.config_files import as_text

_COLUMNS = 24


class SuccessMap(NamedTuple):
    minutes: list[float]  # of each column
    rates: dict[str, list[float | None]]  # by task, with the worst at the end first


def success_map(group: Group) -> SuccessMap | None:
    """Each task's success in training through time, as the mean of the runs that got that far."""
    keys = {key: None for run in group.runs for key in run.metrics if key.endswith("_success_rate")}
    tasks = [key for key in keys if key not in (SUCCESS, "charts/mean_evaluation_success_rate")]
    if not tasks:
        return None
    end = max(run.last("seconds") or 0.0 for run in group.runs)
    start = min(run.metrics["seconds"].min(initial=end) for run in group.runs)
    grid = np.linspace(start, end, _COLUMNS)
    rates = {}
    for key in tasks:
        means = np.ma.masked_invalid(resampled(group.runs, "seconds", key, grid)).mean(axis=0)
        rates[key.removeprefix("charts/").removesuffix("_success_rate")] = means.tolist()
    ordered = sorted(rates.items(), key=lambda row: sum(rate or 0.0 for rate in row[1][-3:]))
    return SuccessMap((grid / 60).tolist(), dict(ordered))


def settings(groups: Sequence[Group]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Those that differ, with each group's value or else nothing, and the rest."""
    names = dict.fromkeys(name for group in groups for name in group.settings)
    rows = {
        name: [as_text(group.settings[name]) if name in group.settings else "" for group in groups]
        for name in names
    }
    differing = {name: row for name, row in rows.items() if len(set(row)) > 1}
    return differing, {name: row[0] for name, row in rows.items() if name not in differing}
