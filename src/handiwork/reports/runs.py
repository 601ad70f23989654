"""What run folders hold so far, with the runs that differ only by seed gathered in groups."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.files import is_locked, user_path
from handiwork.run.digests import FILE_SETTINGS
from handiwork.run.folder import CONFIG_FILE, METRICS_FILE, as_columns, read_metrics, read_result
from handiwork.run.logger import STEPS_TO_SUCCESS
from handiwork.run.record import Record
from handiwork.sim.pool import Floats
from handiwork.sim.suites import EPISODE_STEPS

MAX_RUNS = 1000
_LEVELS = 4  # of folders in which runs are sought
_LINES = 200  # of each kind in a run's metrics; a curve has fewer points still


@dataclass(frozen=True)
class StoredRun:
    name: str
    path: Path
    settings: dict[str, Any]  # as `Record.shown` gives them
    metrics: dict[str, Floats]  # a column for each key, with NaN where a line lacks it
    finished: bool
    taught: bool
    seconds: float | None
    score: dict[str, Any] | None
    held_out: dict[str, Any] | None = None  # on an ML suite
    unseen: dict[str, Any] | None = None
    usual_physics: dict[str, Any] | None = None
    sequence: dict[str, Any] | None = None  # its figures, if it learned its tasks in turn

    @property
    def state(self) -> str:
        return "finished" if self.finished else "running" if is_locked(self.path) else "stopped"

    @property
    def ends_at_success(self) -> bool:
        """Whether success ends its training episodes, so that a better policy returns less."""
        after, length = (self.settings.get(n) for n in ("steps_after_success", "episode_steps"))
        cut = _is_number(after) and _is_number(length) and after < min(length, EPISODE_STEPS)  # type: ignore[operator, type-var]
        return STEPS_TO_SUCCESS in self.metrics or cut or self.settings.get("reward") == "success"

    def curve(self, x: str, y: str) -> tuple[Floats, Floats] | None:
        if not {x, y} <= self.metrics.keys():
            return None
        if not (known := np.isfinite(self.metrics[x] + self.metrics[y])).any():
            return None
        return self.metrics[x][known], self.metrics[y][known]

    def last(self, key: str) -> float | None:
        values = self.metrics.get(key, np.zeros(0))
        return float(known[-1]) if len(known := values[np.isfinite(values)]) else None


@dataclass(frozen=True)
class Group:
    settings: dict[str, Any]
    runs: list[StoredRun]  # one for each seed
    duplicates: list[StoredRun]  # further runs of those seeds, which are not independent


def _runs_under(folder: Path, level: int = 0) -> list[Path]:
    """Nothing is sought within a run, whose earlier results and turns are part of it."""
    # Deeper down, other programs keep a config.toml too. Path's own tests raise on a long name.
    marks = (CONFIG_FILE, METRICS_FILE) if level > 1 else (CONFIG_FILE,)
    if all(os.path.isfile(folder / mark) for mark in marks):  # noqa: PTH113
        return [folder]
    hidden = level and folder.name.startswith(".")  # such as .git or .venv
    if hidden or level == _LEVELS or not os.path.isdir(folder):  # noqa: PTH112
        return []
    return [run for inner in sorted(folder.glob("*/")) for run in _runs_under(inner, level + 1)]


def find_groups(names: Sequence[str]) -> list[Group]:
    """Each name is a run's folder, or a folder above runs, such as one that holds sweeps."""
    paths: dict[Path, Path] = {}
    for name in names:
        given = user_path(name)
        given = given.parent if given.name == CONFIG_FILE else given
        if not (inside := _runs_under(given)):
            raise InputError(
                f"there is no run at {name}; give a run's folder, or one up to {_LEVELS} levels "
                "above runs"
            )
        paths |= {path.resolve(): path for path in inside}
    if not 1 <= len(paths) <= MAX_RUNS:
        raise InputError(f"a report takes 1 to {MAX_RUNS:,} runs, not {len(paths):,}")
    short = len({path.name for path in paths}) == len(paths)
    above = Path(os.path.commonpath(list(paths)))
    alike: dict[str, list[StoredRun]] = {}
    for real, path in paths.items():
        run = _read(real.name if short else real.relative_to(above).as_posix(), path)
        alike.setdefault(repr(sorted(_repeated(run).items())), []).append(run)
    return list(map(_group, alike.values()))


def _repeated(run: StoredRun) -> dict[str, Any]:
    """What a true repeat of the run shares with it. A file is known by its digest."""
    moved = (name for name in FILE_SETTINGS if f"{name} digest" in run.settings)
    return {n: value for n, value in run.settings.items() if n != "seed"} | dict.fromkeys(moved)


def _group(runs: list[StoredRun]) -> Group:
    """Of one seed's runs, the first that has got furthest counts, whatever its score."""
    furthest = sorted(
        runs, key=lambda r: (not r.finished, not r.score, -(r.last("env_steps") or 0))
    )
    chosen = {repr(run.settings.get("seed")): run for run in reversed(furthest)}
    counted = {run.name for run in chosen.values()}
    settings = {name: value for name, value in runs[0].settings.items() if name != "seed"}
    pooled = [run for run in runs if run.name in counted]
    return Group(settings, pooled, [run for run in runs if run.name not in counted])


def _read(name: str, path: Path) -> StoredRun:
    lines = [
        line
        for line in read_metrics(path, _LINES)
        if isinstance(line, dict)
        and all(_is_number(line.get(key)) for key in ("env_steps", "seconds"))
    ]
    metrics = {key: np.zeros(0) for key in ("env_steps", "seconds")} | as_columns(lines)
    record, result = Record.read(path / CONFIG_FILE), read_result(path) or {}
    settings = record.shown()
    for setting in ("task", *FILE_SETTINGS):  # with no digest, only the whole path tells them apart
        text = record.settings.get(setting)
        if setting not in record.digests and text != settings.get(setting):
            settings[f"{setting} folder"] = hashlib.sha256(os.fsencode(str(text))).hexdigest()[:10]
    taught = bool(result.get("taught") or record.taught)
    if settings.get("fixed_goal") and settings["goal_seed"] == settings["seed"]:
        settings["goal_seed"] = "its seed"  # so that seeds still make a group
    figures = [result.get(n) for n in ("seconds", "score", "held_out", "unseen", "usual_physics")]
    summary = {name: result.get(name) for name in ("average_success", "forgetting")}
    figures.append(result.get("sequence") and result["sequence"] | summary)
    return StoredRun(name, path, settings, metrics, bool(result), taught, *figures)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300 and math.isfinite(value)
