"""A run's folder: its lock, settings, metrics, policy and result."""

import hashlib
import json
import math
import os
import platform
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from handiwork import upgrades
from handiwork.errors import InputError
from handiwork.files import (
    DRAFT_PREFIX,
    LOCK_FILE,
    is_locked,
    locked,
    unusable,
    user_path,
    without_folders,
    write_atomically,
    writing,
)
from handiwork.policy.loading import POLICY_FILE
from handiwork.policy.trained import TrainedPolicy
from handiwork.run import config_files
from handiwork.run.record import Record
from handiwork.sim.pool import Floats
from handiwork.sim.suites import Suite

CONFIG_FILE = "config.toml"
METRICS_FILE = "metrics.jsonl"
RESULT_FILE = "result.json"
START_FILE = "start.safetensors"
# What a new run removes of the one that it replaces. Any other file in the folder is the user's.
_OUTPUTS = (
    *(RESULT_FILE, "checkpoints", POLICY_FILE, "reward.safetensors", "finished", "offline"),
    "sequence",
)
_PACKAGES = ("handiwork", "metaworld", "mujoco", "numba", "numpy", "jax", "flax", "optax")


class RunFolder:
    """Checked when built, before any work; written only while `claim` holds it."""

    def __init__(self, path: str | os.PathLike[str], resume: bool, overwrite: bool = False) -> None:
        self.path = user_path(path)
        self.config_file = self.path / CONFIG_FILE
        self.result_file = self.path / RESULT_FILE
        self.start_file = self.path / START_FILE
        self._metrics_file = self.path / METRICS_FILE
        self._resume, self._overwrite = resume, overwrite
        if not resume and is_locked(self.path):  # `claim` refuses too, but only after this
            raise InputError(f"{self.path} is in use by a run that is still going")
        self._check()

    @contextmanager
    def claim(self) -> Iterator[None]:
        with locked(self.path, "run"):
            self._check()  # another run may have come and gone meanwhile
            for draft in self.path.glob(f"{DRAFT_PREFIX}*"):
                draft.unlink()
            if not self._resume and self.config_file.exists():
                self._clear()
            yield

    def begin(self, record: Record, start: TrainedPolicy | None, env_steps: int) -> None:
        """Record how the run starts, and drop the metrics that came after ``env_steps``."""
        self.keep_result()
        write_atomically(self.config_file, record.to_toml())
        if start:
            start.save(self.start_file)
        else:
            self.start_file.unlink(missing_ok=True)
        kept = (
            json.dumps(line) + "\n" for line in self.metrics() if line["env_steps"] <= env_steps
        )
        write_atomically(self._metrics_file, "".join(kept).encode())

    def keep_result(self) -> None:
        """Set a finished run's result aside, with its policy and settings, before it goes on."""
        if result := read_result(self.path):
            kept = self.path / "finished" / str(result["env_steps"])
            kept.mkdir(parents=True, exist_ok=True)
            for name in CONFIG_FILE, POLICY_FILE, RESULT_FILE:
                with suppress(FileNotFoundError):
                    write_atomically(kept / name, (self.path / name).read_bytes())
        self.result_file.unlink(missing_ok=True)

    def metrics(self) -> Iterator[dict[str, float]]:
        return read_metrics(self.path)

    def log(self, metrics: Mapping[str, float]) -> None:
        with writing(self._metrics_file), self._metrics_file.open("a", encoding="utf-8") as file:
            file.write(json.dumps(metrics) + "\n")

    def sync_metrics(self) -> None:
        """Put the metrics on the disk, so that a checkpoint never outlives its curves."""
        with self._metrics_file.open("ab") as file:
            os.fsync(file.fileno())

    def save_policy(self, policy: TrainedPolicy) -> None:
        policy.save(self.path / POLICY_FILE)

    def keep_policy(self, policy: TrainedPolicy, env_steps: int) -> None:
        policy.save(self.path / "offline" / f"{env_steps}.safetensors")

    def save_result(self, result: Mapping[str, Any]) -> None:
        versions = {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES}
        record = {"versions": versions, **result, "format_version": upgrades.VERSIONS["run"]}
        write_atomically(self.result_file, json.dumps(record, indent=2).encode() + b"\n")

    def _check(self) -> None:
        if not holds(self.path, "run", CONFIG_FILE) or self._resume:
            return
        if not self._is_a_run():
            raise InputError(f"{self.path} has a {CONFIG_FILE}, but no run; name a new folder")
        # One that crashed before it saved anything has nothing to lose.
        kept = (self.path / POLICY_FILE, self.result_file, *self.path.glob("checkpoints/[0-9]*"))
        if not self._overwrite and any(map(Path.exists, kept)):
            state = "finished" if self.result_file.exists() else "stopped"
            raise InputError(
                f"{self.path} holds a {state} run; pass --resume to go on, or --overwrite to "
                "replace it, or name a new folder"
            )

    def _clear(self) -> None:
        for entry in (self.path / name for name in _OUTPUTS):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
        write_atomically(self._metrics_file, b"")

    def _is_a_run(self) -> bool:
        """A user's own settings may be called ``config.toml`` too, and are never replaced."""
        with suppress(InputError):
            written = config_files.parse(self.config_file).keys() >= {"format_version", "algorithm"}
            return written and self._metrics_file.exists()
        return False


def holds(path: Path, kind: str, marker: str) -> bool:
    """Whether the folder has the file that marks a ``kind``. Refuse one that has other things."""
    try:
        names = {entry.name for entry in path.iterdir()} if path.exists() else set()
    except OSError as error:
        raise unusable(path, kind, error) from None
    others = [name for name in names if name != LOCK_FILE and not name.startswith(DRAFT_PREFIX)]
    if others and marker not in others:
        raise InputError(f"{path} is in use and holds no {kind}; name a new folder")
    return marker in names


def read_result(run_dir: Path) -> dict[str, Any] | None:
    """A finished run's result, or None if it has none that is whole."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        result = json.loads((run_dir / RESULT_FILE).read_bytes())
        result |= {"env_steps": int(result["env_steps"]), "seconds": float(result["seconds"])}
        return upgrades.run_result(result, Record.read(run_dir / CONFIG_FILE).settings)
    return None


def read_metrics(run_dir: Path, about: int | None = None) -> Iterator[dict[str, float]]:
    """The lines so far, but for any that a crash tore. ``about`` thins a longer record out."""
    with suppress(FileNotFoundError), (run_dir / METRICS_FILE).open("rb") as file:
        for line in _thinned(file.readlines(), about) if about else file:
            with suppress(ValueError, RecursionError):
                yield json.loads(line)


def _thinned(lines: list[bytes], about: int) -> list[bytes]:
    """Every n-th of each kind of line, so that rare ones, as with evaluations, are all kept."""
    kinds: dict[int, list[int]] = {}
    for number, line in enumerate(lines):
        kinds.setdefault(line.count(b":"), []).append(number)
    kept = {n for own in kinds.values() for n in (own[0], *own[:: -math.ceil(len(own) / about)])}
    return [lines[number] for number in sorted(kept)]


def as_columns(lines: Sequence[Mapping[str, Any]]) -> dict[str, Floats]:
    """Lines of metrics as an array for each key, with NaN where a line has no number."""
    columns: dict[str, Floats] = {}
    for row, line in enumerate(lines):
        for key, value in line.items():
            if key not in columns:
                columns[key] = np.full(len(lines), np.nan)
            if isinstance(value, int | float) and abs(value) < 1e300:
                columns[key][row] = value
    return columns


def folder_stem(kind: str, suite: Suite, seed: int | None) -> str:
    """How the default names of such folders begin."""
    tasks = re.sub(
        r"[^\w.-]", "-", without_folders(suite.name) if suite.spec.sawyer else suite.name
    )
    if "," in suite.name:
        tasks = f"tasks-{hashlib.sha256(suite.name.encode()).hexdigest()[:6]}"
    return f"{kind}-{tasks}-" + ("" if seed is None else f"seed{seed}-")


def new_path(data_dir: str, kind: str, suite: Suite, seed: int | None) -> Path:
    unique = f"{time.strftime('%Y%m%d-%H%M')}-{secrets.token_hex(2)}"
    return user_path(data_dir) / f"{folder_stem(kind, suite, seed)}{unique}"
