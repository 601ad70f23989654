"""One learning curve for each group, as a figure that stands alone."""

from collections.abc import Sequence

from handiwork.errors import InputError
from handiwork.reports import curves, tables
from handiwork.reports.runs import Group

_NAMED = ("algorithm", "task")  # their values need no name
_MOST_SETTINGS = 3  # in a label


def labels(groups: Sequence[Group]) -> list[str]:
    """The first few settings that each tell more groups apart, and the number of seeds."""
    parts: list[list[str]] = [[] for _ in groups]
    differing, _ = tables.settings(groups)
    for name in sorted(differing, key=lambda name: name not in _NAMED):
        prefix = "" if name in _NAMED else f"{name} "
        longer = [[*own, v and prefix + v] for own, v in zip(parts, differing[name], strict=True)]
        if _kinds(longer) > _kinds(parts) and len(parts[0]) < _MOST_SETTINGS:
            parts = longer
    return [
        f"{', '.join(filter(None, own)) or group.settings['algorithm']} (n = {len(group.runs)})"
        for own, group in zip(parts, groups, strict=True)
    ]


def draw(groups: Sequence[Group], x: str, format_: str) -> bytes:
    """Success against ``x``, or return where no run has a success."""
    for y in curves.SUCCESS, curves.RETURN:
        if content := curves.plot(groups, x, y, labels(groups), format_):
            return content
    raise InputError("no run has logged an episode yet, so there is no curve to draw")


def _kinds(parts: list[list[str]]) -> int:
    return len(set(map(tuple, parts)))
