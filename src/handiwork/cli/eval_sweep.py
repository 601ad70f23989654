"""``handiwork eval --sweep``: scoring at each value of one varied quantity."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from handiwork.cli.flags import FIGURE_FORMATS
from handiwork.cli.tables import print_table, success_cells
from handiwork.errors import InputError
from handiwork.evaluation.scores import Episodes
from handiwork.evaluation.trials import Trial
from handiwork.extras import require
from handiwork.files import new_file, user_path, without_folders
from handiwork.sim.variation import Ranges, named_numbers, read_ranges

_MAX_POINTS = 100


def sweep(
    words: tuple[str, ...],
    trial: Trial,
    play: Callable[[Trial], Episodes],
    plot: str | None,
    about: dict[str, Any],
    as_json: bool,
) -> dict[str, Episodes]:
    """``about`` names the model. The JSON has the score over all values, and then each one's."""
    named = named_numbers("sweep", words)
    if len(named) != 1 or not 1 <= len(*named.values()) <= _MAX_POINTS:
        raise InputError(f"sweep takes one name and up to {_MAX_POINTS} values, as in mass=0.5,1,2")
    ((quantity, values),), others = named.items(), read_ranges("vary", trial.vary)
    if quantity in others:
        raise InputError(f"{quantity} is in both vary and sweep; leave it out of one")
    with ExitStack() as stack:
        if plot is not None:
            if (format_ := user_path(plot).suffix[1:].lower()) not in FIGURE_FORMATS:
                raise InputError(f"plot must end in .{', .'.join(FIGURE_FORMATS)}, unlike {plot}")
            require("report", "--plot")
            draft = stack.enter_context(new_file(user_path(plot)))
        played = {
            value: play(replace(trial, vary=Ranges().check("vary", others | {quantity: value})))
            for value in sorted(set(values))
        }
        points = {value: episodes.evaluation() for value, episodes in played.items()}
        if plot is not None:
            from handiwork.reports import sensitivity  # loads Matplotlib

            label = without_folders(about["model"])
            draft.write_bytes(sensitivity.plot(quantity, label, points, format_))
    if as_json:
        fields = ("successes", "returns", "lengths")
        joined: Any = {n: np.hstack([getattr(e, n) for e in played.values()]) for n in fields}
        first = played[values[0]]
        whole = replace(first, trial=replace(first.trial, vary=trial.vary), **joined).evaluation()
        each = [{"value": value, **point} for value, point in points.items()]
        print(json.dumps({**about, **whole, "sweep": quantity, "points": each}))
    else:
        rows = [(f"{value:g}", *success_cells(point)) for value, point in points.items()]
        print_table([(quantity, "Success", "95% interval"), *rows])
    return {f"{quantity}={value:g}": episodes for value, episodes in played.items()}
