"""The simulator's cached files, each under a key of the code that made it."""

import hashlib
import os
import platform
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from handiwork.cache import cache_root, cached
from handiwork.files import Arrays
from handiwork.sim.sources import files_of, unedited

_LIBRARIES = ("metaworld", "mujoco", "gymnasium", "numba", "llvmlite", "numpy", "scipy")
_VERSIONS = [version(name) for name in _LIBRARIES]
_HERE = Path(__file__).parent
_SIMULATOR = (
    *files_of(_HERE / "metaworld"),
    *files_of(_HERE / "metaworld" / "tasks"),
    *files_of(_HERE / "metaworld" / "robots"),
    *(_HERE / name for name in ("jit.py", "suites.py", "variation.py")),
)


def stored(name: str, compute: Callable[[], Arrays], code: Path | None = None) -> Arrays:
    """The cached result of ``compute``, which runs the simulator's code and that in ``code``.

    Once one of those files is edited, the disk no longer says what this process runs, so it
    neither reads nor writes the entry.
    """
    path, sources = _entry(name, code)
    if not unedited(sources):
        return compute()
    return cached(path, compute, lambda: unedited(sources))  # it may import more


def awaited(name: str, code: Path | None = None) -> bool:
    """Whether `stored` lacks this entry, and would find it once another process had made it."""
    path, sources = _entry(name, code)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return not path.exists() and os.access(path.parent, os.W_OK) and unedited(sources)
    except OSError:
        return False


def _entry(name: str, code: Path | None) -> tuple[Path, tuple[Path, ...]]:
    more = files_of(code) if code else ()
    path = cache_folder() / f"{name}{f'-{_digest(more)}' if more else ''}.safetensors"
    return path, _SIMULATOR + more


def cache_folder() -> Path:
    """A folder of its own for each combination of library versions and simulator source."""
    key = short_hash(sys.version, platform.machine(), _VERSIONS, _digest(_SIMULATOR))
    return cache_root() / f"metaworld-{key}"


def short_hash(*parts: object) -> str:
    """A file-name-sized digest of values with a stable ``repr``."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _digest(files: tuple[Path, ...]) -> str:
    return short_hash([file.read_bytes() for file in files if file.exists()])
