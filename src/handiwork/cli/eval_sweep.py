"""``handiwork eval --sweep``: scoring at each value of one varied quantity."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from handiwork.cli.tables import print_table, success_cells
from handiwork.errors import InputError
from handiwork.evaluation.scores import Episodes, Evaluation, without_episodes
from handiwork.evaluation.trials import Trial
from handiwork.extras import require
from handiwork.files import new_file, user_path, without_folders
from handiwork.policy.interface import Policy
from handiwork.reports import FIGURE_FORMATS
from handiwork.sim.variation import Ranges, named_numbers, read_ranges

_MAX_POINTS = 100


def sweep(
    words: tuple[str, ...],
    models: Mapping[str, tuple[Policy, Trial]],
    play: Callable[[Policy, Trial], Episodes],
    plot: str | None,
    as_json: bool,
) -> dict[str, Episodes]:
    """Print the scores, and return the episodes by the names of their TensorBoard folders."""
    named = named_numbers("sweep", words)
    if len(named) != 1 or not 1 <= len(*named.values()) <= _MAX_POINTS:
        raise InputError(f"sweep takes one name and up to {_MAX_POINTS} values, as in mass=0.5,1,2")
    ((quantity, values),), vary = named.items(), next(iter(models.values()))[1].vary
    if quantity in (others := read_ranges("vary", vary)):
        raise InputError(f"{quantity} is in both vary and sweep; leave it out of one")
    ranges = {v: Ranges().check("vary", others | {quantity: v}) for v in sorted(set(values))}
    labels = _labels(list(models))
    for policy, trial in models.values():
        trial.admit(policy)
    with ExitStack() as stack:
        if plot is not None:
            if (format_ := user_path(plot).suffix[1:].lower()) not in FIGURE_FORMATS:
                raise InputError(f"plot must end in .{', .'.join(FIGURE_FORMATS)}, unlike {plot}")
            require("report", "--plot")
            draft = stack.enter_context(new_file(user_path(plot)))
        played = {
            name: {value: play(policy, replace(trial, vary=own)) for value, own in ranges.items()}
            for name, (policy, trial) in models.items()
        }
        points = {
            labels[n]: {v: e.evaluation() for v, e in own.items()} for n, own in played.items()
        }
        if plot is not None:
            from handiwork.reports import sensitivity  # loads Matplotlib

            draft.write_bytes(sensitivity.plot(quantity, points, format_))
    if as_json:
        each = [
            {"model": name, "taught": models[name][0].taught, **_over_all(own, vary)}
            | {"sweep": quantity}
            | {"points": [{"value": v, **point} for v, point in points[labels[name]].items()]}
            for name, own in played.items()
        ]
        print(json.dumps(each[0] if len(each) == 1 else {"sweep": quantity, "models": each}))
    else:
        _print_points(quantity, points)
    return {
        f"{number}/" * (len(models) > 1) + f"{quantity}={value:g}": episodes
        for number, own in enumerate(played.values(), start=1)
        for value, episodes in own.items()
    }


def _labels(models: list[str]) -> dict[str, str]:
    """Base names, numbered where they are alike."""
    names = list(map(without_folders, models))
    return {m: names[n] + f" ({n + 1})" * (names.count(names[n]) > 1) for n, m in enumerate(models)}


def _over_all(played: Mapping[float, Episodes], vary: tuple[str, ...]) -> Evaluation:
    fields, first = ("successes", "returns", "lengths"), next(iter(played.values()))
    joined: Any = {n: np.hstack([getattr(e, n) for e in played.values()]) for n in fields}
    joined["outcomes"] = [outcome for own in played.values() for outcome in own.outcomes]
    whole = replace(first, trial=replace(first.trial, vary=vary), **joined)
    return without_episodes(whole.evaluation())


def _print_points(quantity: str, points: Mapping[str, Mapping[float, Evaluation]]) -> None:
    first = next(iter(points.values()))
    tasks = list(next(iter(first.values()))["tasks"])
    titles = ("Success",) if len(points) == 1 else points
    lines = [[quantity, "Task", *(text for title in titles for text in (title, "95% interval"))]]
    for task in tasks + ["All"] * (len(tasks) > 1):
        for value in first:
            scores = (own[value]["tasks"].get(task, own[value]) for own in points.values())
            lines.append([f"{value:g}", task, *(c for s in scores for c in success_cells(s))])
    print_table(lines)
