"""Inverse RL's methods in one plot for each task: return against real steps, below the expert."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import EngFormatter

from handiwork.reports import curves
from handiwork.reports.runs import Group

_REAL_STEPS, _EXPERT = "charts/real_steps", "charts/expert_return"
_EVALUATED = ("charts/mean_evaluation_success_rate", "charts/mean_evaluation_return")


def plots(groups: Sequence[Group]) -> Iterator[tuple[str, bytes]]:
    """Titles and SVGs."""
    inverse = (g for g in groups if any(_REAL_STEPS in run.metrics for run in g.runs))
    for task in dict.fromkeys(group.settings["task"] for group in inverse):
        same = {n: g for n, g in enumerate(groups) if g.settings.get("task") == task}
        yield f"Methods against real steps on {task}", _plot(task, same)


def _plot(task: str, groups: dict[int, Group]) -> bytes:
    axes, runs = curves.new_axes(), [run for group in groups.values() for run in group.runs]
    inverse = [run for run in runs if _REAL_STEPS in run.metrics]
    # Demonstrations of a task with a success end soon after it, so their return compares ill.
    success = any(run.metrics.keys() & {curves.SUCCESS, _EVALUATED[0]} for run in inverse)
    y = _EVALUATED[not success]
    if not (evaluated := all(y in run.metrics for run in inverse)):
        y = curves.SUCCESS if success else curves.RETURN
    for number, group in groups.items():
        name = group.settings.get("baseline") or group.settings["algorithm"]
        label, key = f"{number + 1}: {name}", "success_rate" if success else "mean_return"
        if group.settings["algorithm"] == "bc":  # it takes no real steps
            if scores := [run.score[key] for run in group.runs if run.score]:
                colour, dashes = curves.style(number)
                axes.axhline(float(np.mean(scores)), c=colour, ls=dashes, label=label)
            continue
        x = _REAL_STEPS if all(_REAL_STEPS in run.metrics for run in group.runs) else "env_steps"
        if band := curves.band(group.runs, x, y):
            curves.draw(axes, band, number, label)
    returns = [value for run in inverse if (value := run.last(_EXPERT)) is not None]
    if success or returns:
        level = 1.0 if success else float(np.mean(returns))
        axes.axhline(level, c="#555555", ls="dashed", lw=1, label="expert")
    axes.set_title(task, fontsize="medium", parse_math=False)
    axes.set_xlabel("Real steps")
    measure = "Success" if success else "Return"
    axes.set_ylabel(f"{measure} in {'evaluation' if evaluated else 'training'}")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    curves.legend(axes)
    return curves.save(axes, "svg")
