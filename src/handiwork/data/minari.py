"""Minari datasets, through the ``minari`` library."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from handiwork.data import provenance
from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError
from handiwork.sim.factory import make
from handiwork.sim.gymnasium.spaces import flat, flat_space
from handiwork.sim.pool import Floats, Pool
from handiwork.sim.suites import ALL_TASKS, OFFICIAL_GOALS, find_task, is_own

METADATA_FILE = "metadata.json"
# HDF5 storage has one file of episodes. Arrow and Parquet have a numbered folder for each.
FILES = (
    *(METADATA_FILE, "main_data.hdf5"),
    *(f"[0-9]*/{name}" for name in (METADATA_FILE, "part-*.arrow", "part-*.parquet")),
)
_EPISODE_METADATA = ("task", "suite", "goal_seed", "goal")


def write(
    folder: Path, episodes: Iterable[Demonstration], source: Mapping[str, Any], name: str
) -> None:
    """Write ``folder/data``, as the dataset ``name``."""
    import minari
    from minari.dataset.minari_storage import MinariStorage

    rest = iter(episodes)
    first = next(rest)
    # Any other name could make `make` import a module that a foreign dataset chose.
    alike = ALL_TASKS[0] if first.task and is_own(first.task) else first.task  # in its spaces
    if alike is None or alike not in (*ALL_TASKS, *gymnasium.registry):
        raise InputError(f"episode 0: task {first.task} is not registered; name it with --task")
    with closing(make(alike, num_goals=1, threads=1, progress=False)) as pool:
        spaces = pool.single_observation_space, pool.single_action_space
    # Minari joins a relative path to itself.
    storage = MinariStorage.new(folder.absolute() / "data", *spaces, _env_spec(first, source))
    metadata = []

    def buffers() -> Iterator[Any]:
        for episode in chain([first], rest):
            metadata.append({k: v for k, v in episode.metadata().items() if v is not None})
            yield _buffer(episode)

    storage.update_episodes(buffers())
    storage.update_episode_metadata(metadata)
    name = re.sub(r"[^-\w]", "-", name)
    storage.update_metadata(
        {
            "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
            "minari_version": minari.__version__,
            "algorithm_name": str(source.get("model", "")),
            "description": f"Written by handiwork from {json.dumps(source)}",
        }
    )


def read(data: Path, pool: Pool | None = None) -> Iterator[Demonstration]:
    """The episodes in a dataset's ``data`` folder. Refuse those of a variant of ``pool``'s task."""
    from minari.dataset.minari_storage import MinariStorage

    try:
        metadata = MinariStorage.read_raw_metadata(data)
        if not {"observation_space", "action_space"} <= metadata.keys():
            # Minari would find them out by running whatever code the dataset names.
            raise InputError(
                f"{data / METADATA_FILE} must state observation_space and action_space"
            )
        storage = MinariStorage.read(data.absolute())
        for field in ("observation_space", "action_space"):
            if not flat_space(space := getattr(storage, field)):
                raise InputError(f"{data}: {field} must be a Box, not a {type(space).__name__}")
        spec = json.loads(metadata.get("env_spec") or "{}")
        # Meta-World's own Gymnasium ids take the task as ``env_name``.
        task = _named((spec.get("kwargs") or {}).get("env_name") or spec.get("id"))
        if pool and provenance.is_renamed(spec, pool):
            task = pool.tasks[0]
        if pool and (task is None or task in pool.tasks):
            provenance.check(str(data), spec, storage.action_space, pool)
        numbers = range(storage.total_episodes)
        stated = storage.get_episode_metadata(numbers)
        for episode, own in zip(storage.get_episodes(numbers), stated, strict=True):
            yield _episode(episode, {"task": task} | own)
    except InputError:
        raise
    except Exception as error:  # Minari and its back ends raise all kinds on a damaged file
        raise InputError(f"Minari cannot read {data}: {type(error).__name__}: {error}") from None


def _buffer(episode: Demonstration) -> Any:
    from minari.data_collector import EpisodeBuffer

    last = np.arange(len(episode.actions)) == len(episode.actions) - 1
    fields: dict[str, Any] = {
        "observations": episode.observations,
        "actions": episode.actions,
        "rewards": episode.rewards,
        "terminations": last & episode.terminated,
        "truncations": last & (not episode.terminated),
    }
    if episode.successes is not None:  # as with observations, the first is the reset's
        fields["infos"] = {"success": np.insert(episode.successes, 0, False)}
    if episode.seed is not None:
        fields["seed"] = episode.seed
    elif episode.goal is not None:
        fields["options"] = {"goal": episode.goal}
    return EpisodeBuffer(**fields)


def _episode(episode: Mapping[str, Any], metadata: Mapping[str, Any]) -> Demonstration:
    obs, actions = episode["observations"], np.asarray(episode["actions"])
    obs = flat(obs, len(actions) + 1) if isinstance(obs, dict) else np.asarray(obs)
    infos = episode["infos"] or {}
    successes = infos.get("success", infos.get("is_success"))
    if successes is not None:
        successes = np.asarray(successes) > 0
        successes = successes[1:] if len(successes) == len(actions) + 1 else successes
    known = {name: np.asarray(metadata.get(name)).item() for name in _EPISODE_METADATA}
    if isinstance(seed := np.asarray(metadata.get("seed")).item(), int):
        known["seed"] = seed
    known["task"] = _named(known["task"])
    return Demonstration(
        observations=obs.reshape(len(obs), int(np.prod(obs.shape[1:]))),
        actions=actions.reshape(len(actions), int(np.prod(actions.shape[1:]))),
        rewards=np.asarray(episode["rewards"]),
        successes=successes,
        poses=_poses(infos, len(actions)),
        terminated=bool(np.any(episode["terminations"][-1:])),
        **known,
    )


def _poses(infos: Mapping[str, Any], steps: int) -> Floats | None:
    """As D4RL's datasets have them, beginning with the reset's."""
    parts = [np.asarray(infos[name]) for name in ("qpos", "qvel", "goal") if name in infos]
    whole = {"qpos", "qvel"} <= infos.keys() and all(p.shape[:-1] == (steps + 1,) for p in parts)
    return np.hstack(parts)[:-1] if whole else None


def _named(task: str | None) -> str | None:
    """Our name for a Meta-World task, and any other as it is."""
    with suppress(InputError):
        return task and find_task(task)
    return task


def _env_spec(episode: Demonstration, source: Mapping[str, Any]) -> EnvSpec | None:
    """What `recover_environment` makes. None for several tasks, or one that needs a user's file."""
    if episode.suite != episode.task or episode.task is None:
        return None
    if episode.task not in ALL_TASKS:
        own = gymnasium.registry.get(episode.task)
        paths = (Path(v) for v in (own.kwargs if own else {}).values() if isinstance(v, str))
        return None if any(path.is_absolute() for path in paths) else own
    if episode.goal_seed is None:  # a protocol chose the starts
        return None
    spec = gymnasium.spec(f"handiwork/{episode.task}")
    goals = {"goal_seed": episode.goal_seed, "num_goals": source.get("num_goals", OFFICIAL_GOALS)}
    return replace(spec, kwargs=spec.kwargs | goals)
