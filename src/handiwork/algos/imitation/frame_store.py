"""Decoded frames in a temporary file, so that a dataset may be larger than memory."""

import math
import shutil
import tempfile
import weakref
from typing import Any

import numpy as np

from handiwork.cache import cache_root
from handiwork.errors import InputError
from handiwork.sim.pool import Ints


class FrameStore:
    """The file lies in the cache, since the usual temporary folder is often in memory."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: Any) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._size = math.prod(shape) * self._dtype.itemsize
        (folder := cache_root()).mkdir(parents=True, exist_ok=True)
        if (needed := count * self._size) > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"the decoded frames need {needed / 1e9:.1f} GB in {folder}, which has "
                f"{free / 1e9:.1f} free; set HANDIWORK_CACHE to a folder on a larger disk"
            )
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, first: int, frames: Any) -> None:
        self._file.seek(first * self._size)
        self._file.write(np.asarray(frames, self._dtype).tobytes())

    def read(self, indices: Ints) -> Any:
        frames = np.empty((len(indices), *self._shape), self._dtype)
        for frame, index in zip(frames, indices.tolist(), strict=True):
            self._file.seek(index * self._size)
            self._file.readinto(frame)
        return frames
