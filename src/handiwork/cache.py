"""The on-disk cache. Whatever is missing, damaged or unwritable there is computed again."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from handiwork.errors import InputError
from handiwork.files import Arrays, load_arrays, save_arrays


def cache_root() -> Path:
    """``$HANDIWORK_CACHE``, or the platform's cache folder for this user."""
    return Path(os.environ.get("HANDIWORK_CACHE") or platformdirs.user_cache_dir("handiwork"))


def cached(
    path: Path, compute: Callable[[], Arrays], keep: Callable[[], bool] = lambda: True
) -> Arrays:
    """The arrays at ``path``; if they are not there whole, computed, and stored if ``keep()``."""
    with suppress(InputError):
        return load_arrays(path, "cache")[1]
    arrays = compute()
    if keep():
        with suppress(OSError):
            save_arrays(path, "cache", {}, arrays)
    return arrays
