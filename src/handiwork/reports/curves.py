"""Means across seeds with their intervals, and plots of them."""

import math
from collections.abc import Sequence
from io import BytesIO
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from handiwork.errors import InputError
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
_LETTERS_PER_INCH = 14  # in a legend
_LEAST_HEIGHT = 1.2  # inches, of a figure without its legend


class Band(NamedTuple):
    x: Floats
    mean: Floats
    low: Floats  # NaN where fewer than two runs reach
    high: Floats


def resampled(
    runs: Sequence[StoredRun], x: str, y: str, grid: Floats, smooth: float = 0.0
) -> Floats:
    """Shape (runs, grid), with NaN outside what a run has logged."""
    rows = np.full((len(runs), len(grid)), np.nan)
    for row, run in zip(rows, runs, strict=True):
        if curve := run.curve(x, y):
            row[:] = np.interp(
                grid, curve[0], smoothed(curve[1], smooth), left=np.nan, right=np.nan
            )
    return rows


def smoothed(values: Floats, fraction: float) -> Floats:
    """A centred moving average over that fraction of the points, and fewer towards the ends."""
    if not (reach := int(fraction * len(values) / 2)):
        return values
    at, sums = np.arange(len(values)), np.append(0.0, values.cumsum())
    radius = np.minimum(reach, np.minimum(at, at[::-1]))
    return (sums[at + radius + 1] - sums[at - radius]) / (2 * radius + 1)


def band(runs: Sequence[StoredRun], x: str, y: str, smooth: float = 0.0) -> Band | None:
    """At each point, the mean of the runs that reach it, and its 95% interval."""
    if not (spans := [curve[0][[0, -1]] for run in runs if (curve := run.curve(x, y))]):
        return None
    grid = np.union1d(np.linspace(np.min(spans), np.max(spans), _POINTS), spans)
    values = resampled(runs, x, y, grid, smooth)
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
    for number, one in enumerate(bands):
        if one:
            draw(axes, in_units(one, x), number, labels[number] if labels else None)
    name_axes(axes, x, y, f"{MEASURES[y]} in training")
    if labels:
        legend(axes)
    return save(axes, format_)


def in_units(one: Band, x: str) -> Band:
    return one._replace(x=one.x / 60.0) if x == "seconds" else one


def name_axes(axes: Axes, x: str, y: str, title: str) -> None:
    axes.set_xlabel("Minutes" if x == "seconds" else "Steps")
    axes.set_ylabel(title, parse_math=False)
    axes.set_xlim(left=0)
    if x != "seconds":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if y.endswith("success_rate"):
        in_percent(axes)


def in_percent(axes: Axes) -> None:
    axes.set_ylim(-0.02, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))


def draw(axes: Axes, one: Band, number: int, label: str | None) -> None:
    colour, dashes = style(number)
    marker = "o" if len(one.x) == 1 else ""
    # With the space, a label that begins with _ is not hidden.
    axes.plot(one.x, one.mean, c=colour, ls=dashes, marker=marker, label=label and f" {label}")
    # Two seeds' band can be many times the curve's height, so it does not set the axis.
    limits = axes.dataLim.frozen()
    axes.fill_between(one.x, one.low, one.high, color=colour, alpha=0.15, lw=0)
    axes.dataLim.set(limits)


def legend(axes: Axes, grow: bool = True) -> None:
    """One for all the figure's panels, below them. The figure may ``grow`` to hold it."""
    figure = axes.get_figure(root=True)
    assert figure
    found = (zip(*panel.get_legend_handles_labels(), strict=True) for panel in figure.axes)
    lines = {label: line for own in found for line, label in own}
    width, height = figure.get_size_inches()
    texts = [fill(label.strip(), max(int(_LETTERS_PER_INCH * (width - 0.6)), 8)) for label in lines]
    for columns in range(min(len(lines), max(int(width), 1)), 0, -1):
        look: Any = {"loc": "outside lower center", "frameon": False, "fontsize": "small"}
        box = figure.legend([*lines.values()], [""] * len(lines), ncols=columns, **look)
        for place, text in zip(box.get_texts(), texts, strict=True):
            place.set(text=text, parse_math=False)  # a user's $ begins no formula
        needed = np.array(box.get_window_extent().size) / figure.dpi
        if needed[0] > width and columns > 1:
            box.remove()
        elif grow:
            figure.set_figheight(height + needed[1])
            return
        elif height < (least := needed[1] + _LEAST_HEIGHT):
            raise InputError(
                f"the legend leaves no room for the curves; give a height of {least + 0.05:.1f} "
                "inches or more, a greater width, or shorter labels"
            )
        else:
            return


def new_axes() -> Axes:
    return new_panels([""])[0]


def new_panels(titles: Sequence[str], size: Sequence[float] | None = None) -> list[Axes]:
    """A figure with axes for each title. ``size`` is the whole one's, in inches."""
    columns = len(titles) if len(titles) <= 3 else math.ceil(math.sqrt(len(titles)))
    rows = math.ceil(len(titles) / columns)
    usual = (4.4, 3.0) if len(titles) == 1 else (3.0 * columns, 2.4 * rows)
    width, height = size or usual
    FigureCanvasAgg(figure := Figure(figsize=(width, height), dpi=200, layout="constrained"))
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        letters = max(int(0.6 * _LETTERS_PER_INCH * width / columns), 8)
        axes.set_title(fill(title, letters, max_lines=2), fontsize="medium", parse_math=False)
        axes.grid(color="#e5e5e5")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
    return panels


def save(axes: Axes, format_: str) -> bytes:
    content, figure = BytesIO(), axes.get_figure(root=True)
    assert figure
    undated = {"Date": None, "Creator": None} if format_ == "svg" else None
    # Text stays text, in a font that journals take: they refuse Type 3.
    with rc_context({"svg.hashsalt": "handiwork", "svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(content, format=format_, metadata=undated)
    return content.getvalue()
