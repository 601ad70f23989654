"""Where this simulator's cached files go."""

import hashlib
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from handiwork.cache import cache_root


def cache_folder() -> Path:
    """A folder of its own for each combination of library versions and simulator source."""
    return cache_root() / f"metaworld-{_fingerprint()}"


def short_hash(*parts: object) -> str:
    """A file-name-sized digest of values with a stable ``repr``."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _fingerprint() -> str:
    # Numba notices edits to a function's own file, but not to the files that it calls into.
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    versions = [version(name) for name in ("metaworld", "mujoco", "numba", "numpy", "scipy")]
    return short_hash(sys.version, versions, sources)
