"""Reading and writing demonstrations, in whichever format."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from handiwork.demos import folder, minari
from handiwork.demos.episodes import Demonstration
from handiwork.errors import InputError, check_choice
from handiwork.extras import require
from handiwork.files import new_folder, user_path
from handiwork.settings import Location
from handiwork.sim.pool import Pool

FORMATS = ("handiwork", "minari")
_MINARI = "minari:"


def load_demos(source: str | os.PathLike[str]) -> list[Demonstration]:
    """Load what ``handiwork demos`` wrote, a Minari dataset's folder, or ``minari:ID``."""
    return list(read(source))


def read(source: str | os.PathLike[str], pool: Pool | None = None) -> Iterator[Demonstration]:
    """Checked episodes. Given a ``pool``, those of its tasks, each of which must have one."""
    seen: dict[str | None, int] = {}
    for number, episode in enumerate(_unchecked(Location().check("demos", source))):
        where = f"{source}, episode {number}"
        if pool and episode.task is None:
            if len(pool.tasks) > 1:
                raise InputError(f"{where}: task is not stated, so name only the one that it shows")
            episode = replace(episode, task=pool.tasks[0])
        seen.setdefault(episode.task, number)
        if pool is None or episode.task in pool.tasks:
            episode.check(where, pool)
            yield episode
    if not seen:
        raise InputError(f"{source} holds no episodes")
    if pool and (missing := [task for task in pool.tasks if task not in seen]):
        held = ", ".join(f"{task} from episode {number}" for task, number in seen.items())
        raise InputError(f"{source} has no episode of {', '.join(missing)}; its task is {held}")


def write(
    out: str, format_: str, episodes: Iterable[Demonstration], source: Mapping[str, Any]
) -> None:
    """The folder ``out`` must be new or empty. It appears whole or not at all."""
    path = user_path(Location().check("out", out))
    if as_minari := check_choice("format", format_, FORMATS) == "minari":
        require("minari", "writing a Minari dataset")
    with new_folder(path) as draft:
        if as_minari:
            minari.write(draft, episodes, source, path.resolve().name)
        else:
            folder.write(draft, episodes, source)


def _unchecked(source: str) -> Iterator[Demonstration]:
    path = locate(source)
    return folder.read(path) if (path / folder.INDEX_FILE).is_file() else minari.read(path)


def locate(source: str) -> Path:
    """The folder that holds the episodes' files."""
    path = user_path(source)
    if source.lower().startswith(_MINARI):
        require("minari", "reading a Minari dataset")
        from minari.storage.datasets_root_dir import get_dataset_path

        path = get_dataset_path(source[len(_MINARI) :].strip())
    if os.path.isfile(path / folder.INDEX_FILE):  # noqa: PTH113 (Path's raises on a long name)
        return path
    for data in path / "data", path:
        if os.path.isfile(data / minari.METADATA_FILE):  # noqa: PTH113
            require("minari", "reading a Minari dataset")
            return data
    raise InputError(
        f"there are no demonstrations at {path}; give a folder that `handiwork demos` wrote, a "
        "Minari dataset's folder, or minari:ID for one that is downloaded"
    )
