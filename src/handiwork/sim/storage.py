"""Where the simulator's cached files go."""

import hashlib
import platform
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
    here = Path(__file__).parent
    patterns = "metaworld/*.py", "metaworld/tasks/*.py", "suites.py", "variation.py"
    files = [path for pattern in patterns for path in here.glob(pattern)]
    sources = [path.read_bytes() for path in sorted(files)]
    libraries = ("metaworld", "mujoco", "gymnasium", "numba", "llvmlite", "numpy", "scipy")
    versions = [version(name) for name in libraries]
    return short_hash(sys.version, platform.machine(), versions, sources)
