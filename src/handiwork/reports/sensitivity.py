"""A plot of success against one varied quantity."""

from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import PercentFormatter

from handiwork.evaluation.scores import Evaluation
from handiwork.reports.curves import legend, new_axes, save, style


def plot(parameter: str, label: str, points: Mapping[float, Evaluation], format_: str) -> bytes:
    """One policy's success at each value, with its intervals."""
    axes = new_axes()
    values, colour = sorted(points), style(0)[0]
    rates = np.array([points[value]["success_rate"] for value in values], float)
    low, high = np.array([points[value]["interval"] for value in values]).T
    axes.plot(values, rates, c=colour, marker="o", label=label)
    axes.fill_between(values, low, high, color=colour, alpha=0.2, lw=0)
    axes.set(xlabel=parameter.replace("_", " ").capitalize(), ylabel="Success", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    legend(axes)
    return save(axes, format_)
