"""The ``.npz`` layout of hybrid inverse RL's authors: arrays with a row for each step."""

import zipfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError
from handiwork.files import Arrays

MAX_BYTES = 4 * 10**9  # unpacked
_NEEDED = ("observations", "actions", "next_observations", "terminals", "timeouts")
_SCALARS = ("terminals", "timeouts", "rewards", "seed")
_VECTORS = ("observations", "actions", "next_observations", "qpos", "qvel", "goals")


def read(path: Path) -> Iterator[Demonstration]:
    """An episode ends where it is marked to, or where the next row does not follow from it."""
    table = _checked(path, _arrays(path))
    obs, following, goals = table["observations"], table["next_observations"], table.get("goals")
    ends = (table["terminals"] > 0) | (table["timeouts"] > 0)
    ends[:-1] |= ~_same_rows(following[:-1], obs[1:])
    if goals is not None and not _ends_with(obs, goals):
        ends[:-1] |= ~_same_rows(goals[:-1], goals[1:])
        obs, following = np.hstack([obs, goals]), np.hstack([following, goals])
    ends[-1] = True
    parts = [table[name] for name in ("qpos", "qvel", "goals") if name in table]
    poses = np.hstack(parts).astype(np.float64) if {"qpos", "qvel"} <= table.keys() else None
    rewards = table.get("rewards", np.zeros(len(obs)))
    for first, end in pairwise([0, *np.flatnonzero(ends) + 1]):
        yield Demonstration(
            task=None,
            observations=np.vstack([obs[first:end], following[end - 1]]).astype(np.float64),
            actions=table["actions"][first:end],
            rewards=rewards[first:end].astype(np.float64),
            terminated=bool(table["terminals"][end - 1] > 0),
            seed=int(table["seed"][first]) if "seed" in table else None,
            poses=None if poses is None else poses[first:end],
        )


def _same_rows(one: NDArray[Any], other: NDArray[Any]) -> NDArray[np.bool_]:
    """Which rows are equal, to the precision of the coarser array."""
    precisions = [float(np.finfo(a.dtype).eps) for a in (one, other) if a.dtype.kind == "f"]
    tolerance = max([1e-5, *precisions])
    return np.isclose(one.astype("f8"), other.astype("f8"), tolerance, atol=1e-5).all(axis=1)


def _ends_with(obs: NDArray[Any], goals: NDArray[Any]) -> bool:
    size = goals.shape[1]
    return size <= obs.shape[1] and bool(_same_rows(obs[:, -size:], goals).all())


def _arrays(path: Path) -> Arrays:
    arrays, name = {}, ""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES:,} bytes; use fewer steps")
            for entry in archive.namelist():
                name = entry.removesuffix(".npy").strip().lower()
                with archive.open(entry) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except (
        *(ValueError, OSError, EOFError, MemoryError, RuntimeError, SyntaxError),
        *(TokenError, zipfile.BadZipFile, zlib.error),
    ) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path}: {name} holds pickled objects, which could run code; save it as an "
                "array of numbers with a row for each step"
            ) from None
        raise InputError(f"{path} is damaged or is not an .npz file: {error}") from None
    return arrays


def _checked(path: Path, arrays: Arrays) -> Arrays:
    if missing := [name for name in _NEEDED if name not in arrays]:
        raise InputError(f"{path} lacks {', '.join(missing)}; it needs {', '.join(_NEEDED)}")
    if not (steps := len(np.atleast_1d(arrays["actions"]))):
        raise InputError(f"{path} holds no steps")
    table = {}
    for name in filter(arrays.__contains__, (*_VECTORS, *_SCALARS)):
        array = arrays[name]
        if array.dtype.kind not in "biuf":
            raise InputError(f"{path}: {name} must hold numbers, not {array.dtype}")
        fits = array.size == steps if name in _SCALARS else array.size
        if array.shape[:1] != (steps,) or not fits:
            raise InputError(
                f"{path}: {name} has shape {array.shape}, and must have a "
                f"{'value' if name in _SCALARS else 'row'} for each of the {steps:,} actions"
            )
        if len(bad := np.argwhere(~np.isfinite(array))):
            raise InputError(
                f"{path}: {name} holds {array[tuple(bad[0])]} in row {bad[0][0]}; values must be "
                "finite"
            )
        table[name] = array.reshape(steps) if name in _SCALARS else array.reshape(steps, -1)
    if table["observations"].shape != table["next_observations"].shape:
        raise InputError(f"{path}: observations and next_observations differ in shape")
    return table
