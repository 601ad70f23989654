"""What tells groups of runs apart, and a short name for each."""

from collections.abc import Sequence

from handiwork.errors import InputError
from handiwork.reports.runs import Group
from handiwork.run.config_files import as_text

_MOST_SETTINGS = 3  # in a name


def settings(groups: Sequence[Group]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Those that differ, with each group's value or else nothing, and the rest."""
    names = dict.fromkeys(name for group in groups for name in group.settings)
    rows = {
        name: [as_text(group.settings[name]) if name in group.settings else "" for group in groups]
        for name in names
    }
    differing = {name: row for name, row in rows.items() if len(set(row)) > 1}
    return differing, {name: row[0] for name, row in rows.items() if name not in differing}


def names(groups: Sequence[Group], labels: Sequence[str] = ()) -> list[str]:
    """The first few settings that each tell more of one task's groups apart.

    The same method on another task has the same name. ``labels`` replace the names, in order.
    """
    differing, _ = settings(groups)
    tasks = differing.pop("task", [""] * len(groups))
    parts: list[list[str]] = [[task] for task in tasks]
    for name in sorted(differing, key=lambda name: name != "algorithm"):
        prefix = "" if name == "algorithm" else f"{name} "
        longer = [[*own, v and prefix + v] for own, v in zip(parts, differing[name], strict=True)]
        if not prefix or (_kinds(longer) > _kinds(parts) and len(parts[0]) <= _MOST_SETTINGS):
            parts = longer
    found = []
    for number, (own, group) in enumerate(zip(parts, groups, strict=True)):
        name = ", ".join(filter(None, own[1:])) or group.settings["algorithm"]
        found.append(name + f" #{parts[: number + 1].count(own)}" * (parts.count(own) > 1))
    if not labels:
        return found
    if len(distinct := list(dict.fromkeys(found))) != len(labels) or len(set(labels)) < len(labels):
        raise InputError(
            f"give {len(distinct)} different labels, for these in turn: {'; '.join(distinct)}"
        )
    return [labels[distinct.index(name)] for name in found]


def _kinds(parts: list[list[str]]) -> int:
    return len(set(map(tuple, parts)))
