"""For tasks in sequence: the success on each task after each turn, as a heat map."""

from collections.abc import Iterator, Sequence

import numpy as np

from handiwork.reports import curves
from handiwork.reports.runs import Group


def plots(groups: Sequence[Group]) -> Iterator[tuple[str, bytes]]:
    """Titles and SVGs. A group's is the mean of its seeds."""
    for number, group in enumerate(groups, start=1):
        if not (found := [run.sequence for run in group.runs if run.sequence]):
            continue
        rates = np.array([one["success"] for one in found], float).mean(axis=0).T
        axes, (tasks, turns) = curves.new_axes(), rates.shape
        axes.imshow(rates, vmin=0.0, vmax=1.0, cmap="Greens", aspect="auto")
        for (task, turn), rate in np.ndenumerate(rates):
            if np.isfinite(rate):
                look = {
                    "color": "white" if rate > 0.6 else "black",
                    "fontsize": min(8, 110 / turns),
                }
                axes.text(turn, task, f"{100 * rate:.0f}", ha="center", va="center", **look)
        axes.set_yticks(range(tasks), found[0]["tasks"], parse_math=False)
        axes.set_xticks(range(turns), [str(turn + 1) for turn in range(turns)])
        success, forgetting, transfer = (
            np.mean([one[name] for one in found])
            for name in ("average_success", "forgetting", "forward_transfer")
        )
        title = f"Success {success:.1%}, forgetting {forgetting:.1%}, transfer {transfer:.2f}"
        axes.set(xlabel=f"Tasks learned so far, in group {number}", title=title)
        axes.grid(False)
        yield f"Success by task and turn, group {number}", curves.save(axes, "svg")
