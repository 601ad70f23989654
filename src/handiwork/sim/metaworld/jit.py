"""Compiling with Numba, with the machine code kept in our cache."""

import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.extending import register_jitable

from handiwork.cache import cached
from handiwork.files import Arrays
from handiwork.sim.metaworld.storage import cache_folder, short_hash

F = TypeVar("F", bound=Callable[..., Any])

# No checks for division by zero: compiled code here never raises.
OPTIONS = {"error_model": "numpy"}

_numba_settings = threading.Lock()


def compilable(function: F) -> F:
    """Let compiled code call ``function``. From Python it stays an ordinary function."""
    return register_jitable(**OPTIONS)(function)


@cache
def compile_to_c(function: Callable[..., Any], signature: Any) -> Any:
    """``function`` as a Numba ``cfunc``.

    Numba trusts its cache files, and a damaged one can crash the process. So it only ever sees
    a private folder, filled from a copy in our cache that has passed its checksum.
    """
    with _numba_settings, tempfile.TemporaryDirectory(prefix="handiwork-") as name:
        folder = Path(name)
        built = []

        def build() -> Any:
            users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, name
            try:
                return numba.cfunc(signature, cache=True, **OPTIONS)(function)
            finally:
                numba.config.CACHE_DIR = users_folder

        def build_and_collect() -> Arrays:
            built.append(build())
            return {
                file.relative_to(folder).as_posix(): np.fromfile(file, np.uint8)
                for file in folder.glob("*/*")
            }

        files = cached(cache_folder() / "code" / _file_name(function), build_and_collect)
        if built:
            return built[0]
        for relative, content in files.items():
            (folder / relative).parent.mkdir(exist_ok=True)
            content.tofile(folder / relative)
        return build()


def _file_name(function: Callable[..., Any]) -> str:
    # Numba's own conditions for reusing code: the same source file, untouched, and the same CPU.
    source = Path(function.__code__.co_filename)
    key = short_hash(
        str(source), source.stat().st_mtime, get_host_cpu_name(), get_host_cpu_features().flatten()
    )
    return f"{function.__name__}-{key}.safetensors"
