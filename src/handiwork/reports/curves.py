"""Means across seeds with their intervals, and plots of them."""

from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from handiwork.evaluation import intervals
from handiwork.reports.runs import Group, StoredRun
from handiwork.run.logger import STEPS_TO_SUCCESS
from handiwork.sim.pool import Floats

SUCCESS = "charts/mean_success_rate"
RETURN = "charts/mean_episodic_return"
MEASURES = {SUCCESS: "Success", STEPS_TO_SUCCESS: "Steps to success", RETURN: "Return"}
# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("solid", "dashed", "dotted")
_POINTS = 120


class Band(NamedTuple):
    x: Floats
    mean: Floats
    low: Floats  # NaN where fewer than two runs reach
    high: Floats


def resampled(runs: Sequence[StoredRun], x: str, y: str, grid: Floats) -> Floats:
    """Shape (runs, grid), with NaN outside what a run has logged."""
    rows = np.full((len(runs), len(grid)), np.nan)
    for row, run in zip(rows, runs, strict=True):
        if curve := run.curve(x, y):
            row[:] = np.interp(grid, *curve, left=np.nan, right=np.nan)
    return rows


def band(runs: Sequence[StoredRun], x: str, y: str) -> Band | None:
    """At each point, the mean of the runs that reach it, and its 95% interval."""
    if not (spans := [curve[0][[0, -1]] for run in runs if (curve := run.curve(x, y))]):
        return None
    grid = np.union1d(np.linspace(np.min(spans), np.max(spans), _POINTS), spans)
    values = resampled(runs, x, y, grid)
    mean, low, high = np.full((3, len(grid)), np.nan)
    patterns, which = np.unique(np.isfinite(values), axis=1, return_inverse=True)
    for number, present in enumerate(patterns.T):
        points = which.ravel() == number
        sample = values[present][:, points]
        if len(sample):
            mean[points] = sample.mean(axis=0)
        if len(sample) > 1:
            low[points], high[points] = intervals.band(sample, y.endswith("success_rate"))
    return Band(grid, mean, low, high)


def style(number: int) -> tuple[str, str]:
    """The colour and the dashes of a group's line."""
    return COLOURS[number % len(COLOURS)], DASHES[number // len(COLOURS) % len(DASHES)]


def plot(
    groups: Sequence[Group], x: str, y: str, labels: Sequence[str] = (), format_: str = "svg"
) -> bytes | None:
    """A picture of ``y`` against ``env_steps`` or ``seconds``, if any run has logged it."""
    shown = ([r for r in g.runs if y != RETURN or not r.ends_at_success] for g in groups)
    bands = [band(runs, x, y) for runs in shown]
    if not any(bands):
        return None
    axes = new_axes()
    unit = 60.0 if x == "seconds" else 1.0
    for number, one in enumerate(bands):
        if one:
            draw(axes, one._replace(x=one.x / unit), number, labels[number] if labels else None)
    axes.set_xlabel("Minutes" if x == "seconds" else "Steps")
    axes.set_ylabel(f"{MEASURES[y]} in training")
    axes.set_xlim(left=0)
    if x != "seconds":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if y == SUCCESS:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    if labels:
        legend(axes)
    return save(axes, format_)


def draw(axes: Axes, one: Band, number: int, label: str | None) -> None:
    colour, dashes = style(number)
    marker = "o" if len(one.x) == 1 else ""
    axes.plot(one.x, one.mean, c=colour, ls=dashes, marker=marker, label=label)
    # Two seeds' band can be many times the curve's height, so it does not set the axis.
    limits = axes.dataLim.frozen()
    axes.fill_between(one.x, one.low, one.high, color=colour, alpha=0.15, lw=0)
    axes.dataLim.set(limits)


def legend(axes: Axes) -> None:
    """Labels hold users' text, in which a $ must not begin a formula, nor a _ hide the line."""
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    box = axes.legend(lines, [""] * len(lines), frameon=False, fontsize="small")
    for text, line in zip(box.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)


def new_axes() -> Axes:
    axes = Figure(figsize=(4.4, 3.0), dpi=200, layout="constrained").subplots()
    axes.grid(color="#e5e5e5")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def save(axes: Axes, format_: str) -> bytes:
    content, figure = BytesIO(), axes.get_figure(root=True)
    assert figure
    undated = {"Date": None, "Creator": None} if format_ == "svg" else None
    with rc_context({"svg.hashsalt": "handiwork", "pdf.fonttype": 42}):  # journals refuse Type 3
        figure.savefig(content, format=format_, metadata=undated)
    return content.getvalue()
