"""Reading demonstrations, in whichever format."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from handiwork.data import folder, lerobot, minari, npz, writing
from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot import reading
from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.files import temporary_folder, user_path
from handiwork.settings import Location
from handiwork.sim.arms import split_arm
from handiwork.sim.pool import Pool
from handiwork.sim.suites import ALL_TASKS, GOAL

_MINARI = "minari:"


Source = str | os.PathLike[str] | Iterable[Demonstration]


class DemosLocation(Location):
    """For a setting that names demonstrations. It takes the episodes too, and stores them."""

    def check(self, name: str, value: Any) -> str:
        if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
            return super().check(name, value)
        (path := temporary_folder() / "given-episodes").mkdir()
        folder.write(path, (_given(name, *pair) for pair in enumerate(value)), {})
        return str(path)


Demos = Annotated[str | None, DemosLocation()]  # the type of a config's field ``demos``


def _given(name: str, number: int, episode: Any) -> Demonstration:
    if not isinstance(episode, Demonstration):
        raise InputError(
            f"{name} must be a path, or episodes as `load_demos` gives them, not a list with "
            f"{episode!r:.60}"
        )
    names = "observations", "actions", "rewards", "successes"
    arrays: Any = {n: np.asarray(a) for n in names if (a := getattr(episode, n)) is not None}
    (episode := replace(episode, **arrays)).check(f"{name}, episode {number}")
    return episode


def load_demos(source: Source) -> list[Demonstration]:
    """Load what ``handiwork demos`` wrote, a LeRobot or Minari dataset, or an ``.npz``."""
    return list(read(source))


def read(
    source: Source, pool: Pool | None = None, hand_only: bool = False
) -> Iterator[Demonstration]:
    """Checked episodes. Given a ``pool``, those of its tasks, each of which must have one.

    ``hand_only`` is for learning from a LeRobot dataset's frames; see `reading.read`.
    """
    seen: dict[str | None, int] = {}
    source = DemosLocation().check("demos", source)
    for number, episode in enumerate(_unchecked(source, pool, hand_only)):
        where = f"{source}, episode {number}"
        if pool and episode.task is None:
            if len(pool.tasks) > 1:
                raise InputError(f"{where}: task is not stated, so name only the one that it shows")
            episode = replace(episode, task=pool.tasks[0])
        seen.setdefault(episode.task, number)
        if pool is None or episode.task in pool.tasks:
            if pool and episode.suite:
                recorded = split_arm(episode.suite)[1]
                recorded.check_same(pool.settings.suite.arm, f"{where} was recorded")
            episode.check(where, pool)
            yield episode
    if not seen:
        raise InputError(f"{source} holds no episodes")
    if pool and (missing := [task for task in pool.tasks if task not in seen]):
        held = ", ".join(f"{task} from episode {number}" for task, number in seen.items())
        raise InputError(f"{source} has no episode of {', '.join(missing)}; its task is {held}")


def to_learn_from(
    source: str, pool: Pool, keep_failed: bool = False, hand_only: bool = False
) -> list[Demonstration]:
    """Episodes that show what ``pool`` shows, with at least one for each of its tasks."""
    kept = []
    for episode in read(source, pool, hand_only):
        has_goal = episode.task in ALL_TASKS and not (pool.hides_goal or hand_only)
        if has_goal and not episode.observations[:, GOAL].any():
            raise InputError(
                f"{source}: the observations of {episode.task} hide the goal, unlike "
                f"{pool.settings.suite.name}; train on an ML suite"
            )
        if keep_failed or not episode.failed:
            kept.append(episode)
    if missing := set(pool.tasks) - {episode.task for episode in kept}:
        raise InputError(
            f"{source}: every episode of {', '.join(sorted(missing))} is marked as failed; "
            "record others, or pass --keep-failed"
        )
    return kept


def holds_demos(source: str) -> bool:
    """Whether it names demonstrations, be they whole or not."""
    path = user_path(source)
    marks = folder.INDEX_FILE, lerobot.INFO_FILE, f"data/{minari.METADATA_FILE}"
    named = source.lower().startswith(_MINARI) or path.suffix.lower() == ".npz"
    return named or any(os.path.isfile(path / mark) for mark in marks)  # noqa: PTH113 (a long name)


def _unchecked(source: str, pool: Pool | None, hand_only: bool) -> Iterator[Demonstration]:
    if (path := locate(source)).is_file():
        return npz.read(path)
    if (path / lerobot.INFO_FILE).is_file():
        return reading.read(path, pool, hand_only)
    return folder.read(path) if (path / folder.INDEX_FILE).is_file() else minari.read(path, pool)


def files_of(source: str) -> dict[str, Path]:
    """The files that hold the episodes, by their paths within what `locate` gives."""
    if (path := locate(source)).is_file():
        if path.stat().st_size > 1.01 * npz.MAX_BYTES:  # refuse it before anything reads it through
            raise InputError(f"{path} is over {npz.MAX_BYTES:,} bytes; use fewer steps")
        return {path.name: path}
    patterns = folder.FILES if (path / folder.INDEX_FILE).is_file() else minari.FILES
    if (path / lerobot.INFO_FILE).is_file():
        patterns = lerobot.FILES
    files = sorted(file for pattern in patterns for file in path.glob(pattern) if file.is_file())
    return {file.relative_to(path).as_posix(): file for file in files}


def locate(source: str) -> Path:
    """The file that holds the episodes, or the folder that holds their files."""
    path = user_path(source)
    if source.lower().startswith(_MINARI):
        require("minari", "reading a Minari dataset")
        from minari.storage.datasets_root_dir import get_dataset_path

        path = get_dataset_path(source[len(_MINARI) :].strip())
    # Path's own test raises on a long name.
    if any(map(os.path.isfile, (path / folder.INDEX_FILE, path / lerobot.INFO_FILE))):
        return path
    for data in path / "data", path:
        if os.path.isfile(data / minari.METADATA_FILE):  # noqa: PTH113
            require("minari", "reading a Minari dataset")
            return data
    if os.path.isdir(path / writing.UNFINISHED):  # noqa: PTH112
        raise InputError(f"{path} is unfinished; run its `handiwork demos` command again")
    if os.path.isdir(path / "data" / "chunk-000"):  # noqa: PTH112
        raise InputError(
            f"{path / lerobot.INFO_FILE} is missing; copy or download the dataset again"
        )
    inside = list(path.iterdir()) if os.path.isdir(path) else [path]  # noqa: PTH112
    tables = [f for f in inside if f.suffix.lower() == ".npz" and os.path.isfile(f)]  # noqa: PTH113
    if len(tables) == 1:
        return tables[0]
    raise InputError(
        f"there are no demonstrations at {path}; give a folder that `handiwork demos` wrote, one "
        ".npz file, a LeRobot or Minari dataset's folder, or minari:ID for one that is downloaded"
    )
