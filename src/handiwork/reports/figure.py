"""Figures that stand alone: learning curves or performance profiles, with a panel for each task."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from handiwork.errors import InputError
from handiwork.evaluation import intervals
from handiwork.reports import aggregates, curves
from handiwork.reports.aggregates import Aggregate
from handiwork.reports.runs import Group
from handiwork.run.logger import STEPS_TO_SUCCESS

PROFILE = "profile"
# Short names, each with its key in a run's metrics and the title of its axis.
_METRICS = {
    "success": (curves.SUCCESS, "Success in training"),
    "return": (curves.RETURN, "Return in training"),
    "steps-to-success": (STEPS_TO_SUCCESS, "Steps to success in training"),
    "eval-success": ("charts/mean_evaluation_success_rate", "Success in evaluation"),
    "eval-return": ("charts/mean_evaluation_return", "Return in evaluation"),
}
_USUAL = ("success", "return", "eval-success", "eval-return")
_MAX_PANELS = 64
_PROFILES_ON_A_PAGE = 8


def draw(
    groups: Sequence[Group],
    names: Sequence[str],
    x: str,
    metric: str | None,
    size: Sequence[float] | None,
    smooth: float,
) -> Axes:
    """The first panel of the figure. ``x`` is ``env_steps`` or ``seconds``."""
    if _plain(metric) == PROFILE:
        if not (scored := aggregates.of_groups(groups, names)):
            raise InputError("no run has a score yet, so there is no profile to draw")
        panels = _profiles(aggregates.comparable(scored), size, list(dict.fromkeys(names)))
    else:
        panels = _curves(groups, names, x, _metric(groups, metric), size, smooth)
    curves.legend(panels[0], grow=size is None)
    return panels[0]


def profiles_for_page(scored: Sequence[Aggregate]) -> list[tuple[str, bytes]]:
    """Titles and SVGs, where there is more than one score. Lines have their groups' styles."""
    sets = [own for own in aggregates.comparable(scored) if sum(a.scores.size for a in own) > 1]
    found = []
    for alike in sets[:_PROFILES_ON_A_PAGE]:
        curves.legend(axes := _profiles([alike], None, None)[0])
        found.append((f"Performance profiles on {alike[0].title}", curves.save(axes, "svg")))
    return found


def _curves(
    groups: Sequence[Group],
    names: Sequence[str],
    x: str,
    metric: tuple[str, str],
    size: Sequence[float] | None,
    smooth: float,
) -> list[Axes]:
    (y, title), order = metric, list(dict.fromkeys(names))
    by_task: dict[str, list[tuple[str, curves.Band]]] = {}
    seeds: dict[str, list[int]] = {}
    for group, name in zip(groups, names, strict=True):
        if band := curves.band(group.runs, x, y, smooth):
            by_task.setdefault(str(group.settings.get("task")), []).append((name, band))
            seeds.setdefault(name, []).append(sum(y in run.metrics for run in group.runs))
    panels = _panels(list(by_task), size)
    for axes, bands in zip(panels, by_task.values(), strict=True):
        for name, band in bands:
            curves.draw(
                axes, curves.in_units(band, x), order.index(name), _label(name, seeds[name])
            )
        curves.name_axes(axes, x, y, title)
    return panels


def _profiles(
    sets: Sequence[Sequence[Aggregate]], size: Sequence[float] | None, order: list[str] | None
) -> list[Axes]:
    panels = _panels([alike[0].title for alike in sets], size)
    for axes, alike in zip(panels, sets, strict=True):
        scores, rates = np.hstack([one.scores.ravel() for one in alike]), alike[0].rates
        margin = 0.05 * np.ptp(scores) or 1.0
        ends = (0.0, 0.999) if rates else (scores.min() - margin, scores.max() + margin)
        levels = np.linspace(ends[0], ends[1], 201)
        for one in alike:
            above = one.profile(levels)
            unknown = np.full(len(levels), np.nan)
            low, high = intervals.band(above, True) if len(above) > 1 else (unknown, unknown)
            seeds = [len(a.scores) for own in sets for a in own if a.name == one.name]
            number = order.index(one.name) if order else one.number
            band = curves.Band(levels, above.mean(axis=0), low, high)
            curves.draw(axes, band, number, _label(one.name, seeds))
        axes.set(xlabel="Success rate" if rates else "Return", ylabel="Scores above it")
        curves.in_percent(axes)
        if rates:
            axes.xaxis.set_major_formatter(PercentFormatter(1.0))
    return panels


def _panels(titles: Sequence[str], size: Sequence[float] | None) -> list[Axes]:
    if len(titles) > _MAX_PANELS:
        raise InputError(
            f"a figure has a panel for each task, up to {_MAX_PANELS}; give fewer runs"
        )
    return curves.new_panels(titles, size)


def _label(name: str, seeds: Sequence[int]) -> str:
    return f"{name} (n = {' to '.join(map(str, sorted({min(seeds), max(seeds)})))})"


def _metric(groups: Sequence[Group], metric: str | None) -> tuple[str, str]:
    """The key and the axis's title. By default success, or else a measure that the runs have."""
    runs = [run for group in groups for run in group.runs]
    keys = dict.fromkeys(key for run in runs for key in run.metrics if run.last(key) is not None)
    known = {name: own for name, own in _METRICS.items() if own[0] in keys}
    if metric is None:
        if usual := next((known[name] for name in _USUAL if name in known), None):
            return usual
        raise InputError("no run has logged an episode yet, so there is no curve to draw")
    if _plain(metric) in known:
        return known[_plain(metric)]
    matches = [k for k in keys if _plain(metric) in (_plain(k), _plain(k.rpartition("/")[2]))]
    if len(matches) == 1 or metric in matches:
        return (key := metric if metric in matches else matches[0]), key.rpartition("/")[2]
    others = matches or [key for key in keys if not key.endswith("_success_rate")][2:22]
    raise InputError(
        f"metric must be one of {', '.join([*known, PROFILE])}, or a key of these runs' "
        f"metrics.jsonl, such as {', '.join(others) or 'env_steps'}; not {metric!r}"
    )


def _plain(name: str | None) -> str:
    return str(name).strip().lower().replace("_", "-").replace(" ", "-")
