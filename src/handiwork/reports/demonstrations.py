"""What a set of demonstrations holds, task by task."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handiwork.data import sources
from handiwork.files import without_folders
from handiwork.reports.spreadsheets import as_csv
from handiwork.reports.text_tables import Table
from handiwork.sim.pool import Floats


class Contents(NamedTuple):
    source: str
    task: str
    lengths: Floats  # of each episode
    returns: Floats
    success_rate: float | None  # None where the episodes do not say
    lowest: Floats  # of each of an action's values
    highest: Floats


def contents(names: Sequence[str]) -> list[Contents]:
    """Episodes are read one at a time, so memory holds a few numbers of each."""
    found = []
    for name in names:
        by_task: dict[tuple[str, int], list[Any]] = {}
        for episode in sources.read(name):
            actions = episode.actions.reshape(len(episode.actions), -1)
            success = np.nan if episode.successes is None else episode.successes.any()
            own = len(actions), episode.rewards.sum(), success, actions.min(0), actions.max(0)
            by_task.setdefault((episode.task or "not stated", actions.shape[1]), []).append(own)
        for (task, _), rows in by_task.items():
            lengths, returns, wins, low, high = (
                np.array(c, float) for c in zip(*rows, strict=True)
            )
            rate = None if np.isnan(wins).all() else float(np.nan_to_num(wins).mean())
            ranges = low.min(axis=0), high.max(axis=0)
            found.append(Contents(without_folders(name), task, lengths, returns, rate, *ranges))
    return found


def as_table(found: Sequence[Contents]) -> Table:
    several = len({one.source for one in found}) > 1
    lines = [["Task", "Episodes", "Success", "Length", "Return", "Actions"]]
    for one in found:
        ranges = (f"{a:.2f} to {b:.2f}" for a, b in zip(one.lowest, one.highest, strict=True))
        figures = (
            f"{a.mean():,.{digits}f} ({a.min():,.{digits}f} to {a.max():,.{digits}f})"
            for a, digits in ((one.lengths, 0), (one.returns, 1))
        )
        success = "-" if one.success_rate is None else f"{one.success_rate:.0%}"
        name = f"{one.source}: " * several + one.task
        lines.append([name, f"{len(one.lengths):,}", success, *figures, ", ".join(ranges)])
    note = (
        "Lengths and returns are means, with their ranges. Each of an action's values has its own."
    )
    return Table(lines, "Demonstrations", [note])


def to_csv(found: Sequence[Contents]) -> bytes:
    size = max(len(one.lowest) for one in found)
    figures = (f"{name}_{what}" for name in ("length", "return") for what in ("mean", "min", "max"))
    actions = (f"action_{number}_{end}" for number in range(size) for end in ("min", "max"))
    lines: list[list[Any]] = [["source", "task", "episodes", "success_rate", *figures, *actions]]
    for one in found:
        spreads = [(a.mean(), a.min(), a.max()) for a in (one.lengths, one.returns)]
        numbers = np.append(spreads, np.column_stack([one.lowest, one.highest])).tolist()
        lines.append([one.source, one.task, len(one.lengths), one.success_rate, *numbers])
    return as_csv(lines)
