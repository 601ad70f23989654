"""Our own folder of demonstrations: a JSON index, and episodes in files of a few megabytes."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from handiwork.demos.episodes import Demonstration, Rows
from handiwork.errors import InputError
from handiwork.files import Arrays, NewerFormatError, load_arrays, save_arrays, write_atomically

FORMAT_VERSION = 1
INDEX_FILE = "demos.json"
FILES = (INDEX_FILE, "episodes-*[0-9].safetensors")
_KIND = "demonstrations"
_BYTES_PER_PART = 2**24
_FACTS = ("task", "terminated", "suite", "goal_seed", "goal")
_ARRAYS = ("observations", "actions", "rewards", "successes", "poses")


def write(folder: Path, episodes: Iterable[Demonstration], source: Mapping[str, Any]) -> None:
    """``source`` says where the episodes came from."""
    parts = 0
    for parts, (facts, arrays) in enumerate(_parts(episodes), start=1):
        save_arrays(_part_file(folder, parts), _KIND, FORMAT_VERSION, {"episodes": facts}, arrays)
    index = {"format_version": FORMAT_VERSION, "parts": parts, "source": source}
    write_atomically(folder / INDEX_FILE, json.dumps(index, indent=2).encode() + b"\n")


def read(folder: Path) -> Iterator[Demonstration]:
    try:
        index = json.loads((folder / INDEX_FILE).read_bytes())
        if (version := index["format_version"]) > FORMAT_VERSION:
            raise NewerFormatError(folder, _KIND, version, FORMAT_VERSION)
        parts = range(1, index["parts"] + 1)
    except NewerFormatError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{folder / INDEX_FILE} is damaged: {error!r}") from None
    for part in parts:
        header, arrays = load_arrays(_part_file(folder, part), _KIND, FORMAT_VERSION)
        for number, facts in enumerate(header["episodes"]):
            own: dict[str, Any] = {name: arrays.get(f"{number}/{name}") for name in _ARRAYS}
            if f"{number}/rows/first" in arrays:
                own["rows"] = Rows._make(arrays[f"{number}/rows/{name}"] for name in Rows._fields)
            yield Demonstration(**own, **{name: facts[name] for name in _FACTS})


def _parts(episodes: Iterable[Demonstration]) -> Iterator[tuple[list[dict[str, Any]], Arrays]]:
    facts: list[dict[str, Any]] = []
    arrays: Arrays = {}
    size = 0
    for episode in episodes:
        own = {name: getattr(episode, name) for name in _ARRAYS}
        if episode.rows is not None:
            own |= {f"rows/{name}": array for name, array in episode.rows._asdict().items()}
        own = {f"{len(facts)}/{name}": array for name, array in own.items() if array is not None}
        arrays |= own
        size += sum(array.nbytes for array in own.values())
        facts.append({name: getattr(episode, name) for name in (*_FACTS, "failed")})
        if size >= _BYTES_PER_PART:
            yield facts, arrays
            facts, arrays, size = [], {}, 0
    if facts:
        yield facts, arrays


def _part_file(folder: Path, part: int) -> Path:
    return folder / f"episodes-{part}.safetensors"
