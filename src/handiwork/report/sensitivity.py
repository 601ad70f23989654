"""A plot of success against one varied quantity."""

from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import PercentFormatter

from handiwork.evaluation.scores import Evaluation
from handiwork.report.curves import legend, new_axes, save, style


def plot(knob: str, curves: Mapping[str, Mapping[float, Evaluation]], format_: str) -> bytes:
    """A line with its intervals for each label in ``curves``."""
    axes = new_axes()
    for number, (label, points) in enumerate(curves.items()):
        values, (colour, dashes) = sorted(points), style(number)
        rates = np.array([points[value]["success_rate"] for value in values], float)
        low, high = np.array([points[value]["interval"] for value in values]).T
        axes.plot(values, rates, c=colour, ls=dashes, marker="o", label=label)
        axes.fill_between(values, low, high, color=colour, alpha=0.2, lw=0)
    axes.set(xlabel=knob.replace("_", " ").capitalize(), ylabel="Success", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    legend(axes)
    return save(axes, format_)
