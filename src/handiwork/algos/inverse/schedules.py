"""Settings that change during a run: the expert's share of a batch, and a rollout's length."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from handiwork.errors import InputError, check_integer, check_number
from handiwork.settings import Rule

MAX_SEGMENTS = 100
MAX_IMAGINED_STEPS = 1000
_FORM = "[first share, last share, last update], as in [[0.2,0.2,3e5],[0.2,0.1,1e6]]"
_SUFFIXES = {"k": "e3", "m": "e6"}


@dataclass(frozen=True)
class ShareSchedule(Rule):
    """One share for the whole run, or linear segments. Its normal form is JSON text."""

    def check(self, name: str, value: Any) -> str:
        text = value if isinstance(value, str) else str(value).replace("'", "")
        parts = re.split(r"[\])]\s*[,;]?\s*[\[(]|;", text.strip().strip("[(,; )]"))
        if len(parts) > MAX_SEGMENTS:
            raise InputError(f"{name} has {len(parts):,} segments; the most is {MAX_SEGMENTS}")
        rows = [list(map(_number, re.findall(r"[^,\s]+", part))) for part in parts]
        if len(rows) == len(rows[0]) == 1:
            return json.dumps(check_number(name, rows[0][0], 0.0, 1.0))
        segments: list[tuple[float, float, int]] = []
        for number, (part, row) in enumerate(zip(parts, rows, strict=True), start=1):
            where = f"{name}, segment {number} [{part.strip()[:60]}]"
            if len(row) != 3:
                raise InputError(f"{where}: a segment is {_FORM}")
            first, last = (check_number(f"{where}: a share", share, 0.0, 1.0) for share in row[:2])
            after = segments[-1][2] if segments else 0
            end = check_integer(f"{where}: the last update", row[2], after + 1, 10**12)
            segments.append((first, last, end))
        return json.dumps(segments, separators=(",", ":"))


def _number(word: str) -> float | str:
    try:
        return float(re.sub(r"[km]$", lambda suffix: _SUFFIXES[suffix[0]], word.lower()))
    except ValueError:
        return word


def share_at(schedule: str, update: int) -> float:
    """After the last segment, its last share holds."""
    segments, begun = _parsed(schedule), 0
    if not isinstance(segments, list):
        return segments
    for first, last, end in segments:
        if update < end:
            return first + (last - first) * (update - begun) / (end - begun)
        begun = end
    return segments[-1][1]


_parsed = cache(json.loads)


@dataclass(frozen=True)
class LengthSchedule(Rule):
    """From epoch a to epoch b, a length goes from c to d."""

    def check(self, name: str, value: Any) -> tuple[int, ...]:
        if not isinstance(value, tuple | list) or len(value) != 4:
            raise InputError(
                f"{name} must be four numbers: the first and last epoch, then the first and last "
                f"length, as in 20 100 1 25; not {value!r}"
            )
        first = check_integer(f"{name}: the first epoch", value[0], 0, 10**9)
        last = check_integer(f"{name}: the last epoch", value[1], first + 1, 10**9 + 1)
        lengths = (check_integer(f"{name}: a length", n, 1, MAX_IMAGINED_STEPS) for n in value[2:])
        return first, last, *lengths


def length_at(schedule: tuple[int, ...], epoch: float) -> int:
    return int(np.interp(epoch, schedule[:2], schedule[2:]))
