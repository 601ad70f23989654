"""A plot of success against one varied quantity."""

from collections.abc import Mapping

import numpy as np

from handiwork.evaluation.scores import Evaluation
from handiwork.reports import curves

_ALL = "All tasks"


def plot(parameter: str, models: Mapping[str, Mapping[float, Evaluation]], format_: str) -> bytes:
    """Each policy's success at each value, with its intervals, in a panel for each task."""
    tasks = list(next(iter(next(iter(models.values())).values()))["tasks"])
    panels = curves.new_panels(titles := [_ALL] * (len(tasks) > 1) + tasks)
    for axes, title in zip(panels, titles, strict=True):
        for number, (label, points) in enumerate(models.items()):
            scores = [point["tasks"].get(title, point) for point in points.values()]
            rates = np.array([score["success_rate"] for score in scores], float)
            low, high = np.array([score["interval"] for score in scores]).T
            curves.draw(axes, curves.Band(np.array(list(points)), rates, low, high), number, label)
            axes.lines[-1].set(marker="o", markersize=4)
        axes.set(xlabel=parameter.replace("_", " ").capitalize(), ylabel="Success")
        curves.in_percent(axes)
    curves.legend(panels[0])
    return curves.save(panels[0], format_)
