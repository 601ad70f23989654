"""What run folders hold so far, with the runs that differ only by seed gathered in groups."""

import json
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.run import config_files
from handiwork.run.folder import CONFIG_FILE, RESULT_FILE, read_metrics
from handiwork.sim.pool import Floats

MAX_RUNS = 1000
# Settings that change nothing in what is learned.
_INCIDENTAL = (
    *("seed", "score", "eval_every", "eval_episodes", "log_every"),
    *("checkpoint_every", "keep_last", "keep_every"),
)


@dataclass(frozen=True)
class Record:
    name: str
    path: Path
    settings: dict[str, Any]
    metrics: dict[str, Floats]  # a column for each key, with NaN where a line lacks it
    finished: bool
    taught: bool
    seconds: float | None
    score: dict[str, Any] | None
    held_out: dict[str, Any] | None = None  # on an ML suite

    def curve(self, x: str, y: str) -> tuple[Floats, Floats] | None:
        if not {x, y} <= self.metrics.keys():
            return None
        if not (known := np.isfinite(self.metrics[x] + self.metrics[y])).any():
            return None
        return self.metrics[x][known], self.metrics[y][known]

    def last(self, key: str) -> float | None:
        curve = self.curve("env_steps", key)
        return None if curve is None else float(curve[1][-1])


@dataclass(frozen=True)
class Group:
    settings: dict[str, Any]
    runs: list[Record]


def find_groups(names: Sequence[str]) -> list[Group]:
    """Each name is a run's folder, or a folder with runs directly inside it."""
    paths: dict[Path, Path] = {}
    for name in names:
        given = user_path(name)
        given = given.parent if given.name == CONFIG_FILE else given
        inside = []
        if os.path.isfile(given / CONFIG_FILE):  # noqa: PTH113 (Path's raises on a long name)
            inside = [given]
        elif os.path.isdir(given):  # noqa: PTH112
            inside = sorted(file.parent for file in given.glob(f"*/{CONFIG_FILE}"))
        if not inside:
            raise InputError(f"there is no run at {name}; give a run's folder, or one above runs")
        paths |= {path.resolve(): path for path in inside}
    if not 1 <= len(paths) <= MAX_RUNS:
        raise InputError(f"a report takes 1 to {MAX_RUNS:,} runs, not {len(paths):,}")
    short = len({path.name for path in paths}) == len(paths)
    groups: dict[str, Group] = {}
    for real, path in paths.items():
        run = _read(real.name if short else path.as_posix(), path)
        settings = {name: value for name, value in run.settings.items() if name not in _INCIDENTAL}
        groups.setdefault(repr(sorted(settings.items())), Group(settings, [])).runs.append(run)
    return list(groups.values())


def _read(name: str, path: Path) -> Record:
    lines = [
        line
        for line in read_metrics(path)
        if isinstance(line, dict)
        and all(_is_number(line.get(key)) for key in ("env_steps", "seconds"))
    ]
    keys = dict.fromkeys(key for line in lines for key in line if key.startswith("charts/"))
    metrics = {
        key: np.array([line[key] if _is_number(line.get(key)) else np.nan for line in lines], float)
        for key in ("env_steps", "seconds", *keys)
    }
    settings = config_files.read_stored(path / CONFIG_FILE)
    outcome: dict[str, Any] = {"finished": False, "seconds": None, "score": None, "taught": False}
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        result = json.loads((path / RESULT_FILE).read_bytes())
        outcome = {
            "finished": True,
            "seconds": float(result["seconds"]),
            "score": result["score"],
            "held_out": result.get("held_out"),
            "taught": bool(result.get("taught")),
        }
    outcome["taught"] |= bool(settings.keys() & {"demos", "teacher", "augmentation"})
    return Record(name, path, settings, metrics, **outcome)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)
