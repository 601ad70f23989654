"""Our own folder of demonstrations: a JSON index, and episodes in files of a few megabytes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from handiwork.data.episodes import Demonstration, Rows
from handiwork.errors import InputError
from handiwork.files import (
    Arrays,
    NewerFormatError,
    check_version,
    grouped,
    load_arrays,
    save_arrays,
    write_atomically,
)
from handiwork.upgrades import VERSIONS

INDEX_FILE = "demos.json"
FILES = (INDEX_FILE, "episodes-*[0-9].safetensors")
_KIND = "demonstrations"
_BYTES_PER_PART = 2**24
_METADATA = ("task", "terminated", "suite", "goal_seed", "goal", "seed")
_ARRAYS = ("observations", "actions", "rewards", "successes", "poses", "drawn")
_ROWS = ("rows/first", "rows/moving", "rows/values")


def write(folder: Path, episodes: Iterable[Demonstration], source: Mapping[str, Any]) -> None:
    """``source`` says where the episodes came from."""
    parts = 0
    for parts, group in enumerate(_parts(episodes), start=1):
        save_part(_part_file(folder, parts), group, {})
    index = {"format_version": VERSIONS[_KIND], "parts": parts, "source": source}
    write_atomically(folder / INDEX_FILE, json.dumps(index, indent=2).encode() + b"\n")


def read(folder: Path) -> Iterator[Demonstration]:
    try:
        index = json.loads((folder / INDEX_FILE).read_bytes())
        check_version(folder, _KIND, index["format_version"])
        parts = range(1, index["parts"] + 1)
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{folder / INDEX_FILE} is damaged: {error!r}") from None
    for part in parts:
        yield from load_part(_part_file(folder, part))[0]


def save_part(file: Path, episodes: list[Demonstration], notes: Mapping[str, Any]) -> None:
    """``notes`` are further fields of the file's header."""
    described = [e.metadata() | {"terminated": e.terminated, "seed": e.seed} for e in episodes]
    arrays = grouped({str(number): _arrays(episode) for number, episode in enumerate(episodes)})
    save_arrays(file, _KIND, {"episodes": described, **notes}, arrays)


def load_part(file: Path) -> tuple[list[Demonstration], dict[str, Any]]:
    """The episodes, and the file's header."""
    header, arrays = load_arrays(file, _KIND)
    episodes = []
    for number, metadata in enumerate(header["episodes"]):
        own: dict[str, Any] = {name: arrays.get(f"{number}/{name}") for name in _ARRAYS}
        if f"{number}/rows/first" in arrays:
            own["rows"] = Rows._make(arrays[f"{number}/{name}"] for name in _ROWS)
        episodes.append(Demonstration(**own, **{name: metadata[name] for name in _METADATA}))
    return episodes, header


def _arrays(episode: Demonstration) -> Arrays:
    own = {name: getattr(episode, name) for name in _ARRAYS}
    own |= zip(_ROWS, episode.rows or (), strict=False)
    return {name: array for name, array in own.items() if array is not None}


def _parts(episodes: Iterable[Demonstration]) -> Iterator[list[Demonstration]]:
    group, size = [], 0
    for episode in episodes:
        group.append(episode)
        size += sum(array.nbytes for array in _arrays(episode).values())
        if size >= _BYTES_PER_PART:
            yield group
            group, size = [], 0
    if group:
        yield group


def _part_file(folder: Path, part: int) -> Path:
    return folder / f"episodes-{part}.safetensors"
