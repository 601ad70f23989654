"""Meta-learners' success after each adaptation episode, in one plot for each suite."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from handiwork.reports import curves
from handiwork.reports.runs import Group


def plots(groups: Sequence[Group]) -> Iterator[tuple[str, bytes]]:
    """Titles and SVGs."""
    adapting = (g for g in groups if any("adaptation" in (run.held_out or {}) for run in g.runs))
    for task in dict.fromkeys(group.settings["task"] for group in adapting):
        same = {n: g for n, g in enumerate(groups) if g.settings.get("task") == task}
        yield f"Success against adaptation episodes on {task}", _plot(task, same)


def _plot(task: str, groups: dict[int, Group]) -> bytes:
    axes = curves.new_axes()
    for number, group in groups.items():
        sides = {
            ("held out", "solid"): [run.held_out for run in group.runs if run.held_out],
            ("training", "dotted"): [run.score for run in group.runs if run.score],
        }
        for (side, dashes), scores in sides.items():
            look: dict[str, Any] = {"c": curves.style(number)[0], "ls": dashes}
            look["label"] = f"{number + 1}: {group.settings['algorithm']}, {side}"
            if rates := [s["adaptation"]["success_rate"] for s in scores if "adaptation" in s]:
                axes.plot(np.mean(rates, axis=0), **look)
            elif scores:  # it cannot adapt
                axes.axhline(float(np.mean([score["success_rate"] for score in scores])), **look)
    axes.set_title(task, fontsize="medium", parse_math=False)
    axes.set(xlabel="Adaptation episodes", ylabel="Success of the final policy", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1.0))
    curves.legend(axes)
    return curves.save(axes, "svg")
