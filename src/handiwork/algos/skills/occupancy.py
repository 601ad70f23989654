"""The compiled loop that counts a frame's points into the cells of a map around the gripper."""

import ctypes
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from handiwork.algos.skills.augmentation import Bytes
from handiwork.sim.jit import compile_to_c, pointer
from handiwork.sim.pool import Floats

_LAYERS = (0.008, 0.04, 0.075, 0.125, 0.2)  # their edges, as heights above the table
_SIZES = ("frames", "height", "width", "channels", "side")
_ARRAYS = ("pixels", "metres", "across", "up", "eyes", "tools", "sums", "maps")
_JOB = np.dtype(
    [
        *[(name, np.int64) for name in _SIZES],
        *[(name, np.intp) for name in _ARRAYS],
        ("fovea", np.float64),
        ("reach", np.float64),
        ("levels", np.float64),
    ]
)


def count_points(
    pixels: Bytes,
    metres: Floats,
    across: Floats,
    up: Floats,
    eyes: Floats,
    tools: Floats,
    side: int,
    scales: tuple[float, float, float],
) -> Bytes:
    """Maps (n, side, side, 4 layers and any colours) of ``pixels`` (n, height, width, channels).

    ``metres`` is the depth of each level. For each metre of it, a column lies ``across`` to the
    right, and a row ``up``. ``scales`` are the map's fovea, reach and levels, as in `lens`.
    """
    shape = side, side, len(_LAYERS) - 2 + pixels.shape[3]
    given = (np.ascontiguousarray(a, np.float64) for a in (metres, across, up, eyes, tools))
    maps = np.empty((len(pixels), *shape), np.uint8)
    arrays: list[Any] = [np.ascontiguousarray(pixels), *given, np.empty(shape), maps]
    job = np.array((*pixels.shape, side, *(array.ctypes.data for array in arrays), *scales), _JOB)
    _compiled()(job.ctypes.data)
    return maps


@cache
def _compiled() -> Callable[[int], None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)(compile_to_c(_count, types.void(types.intp)))


def _count(job_address: int) -> None:
    job = carray(pointer(job_address), 1, _JOB)[0]
    side, layers, colours = job.side, len(_LAYERS) - 1, job.channels - 1
    shape = job.frames, job.height, job.width, job.channels
    pixels, metres = (
        carray(pointer(job.pixels), shape, np.uint8),
        carray(pointer(job.metres), 256, np.float64),
    )
    across = carray(pointer(job.across), job.width, np.float64)
    up = carray(pointer(job.up), job.height, np.float64)
    eyes = carray(pointer(job.eyes), (job.frames, 12), np.float64)
    tools = carray(pointer(job.tools), (job.frames, 3), np.float64)
    sums = carray(pointer(job.sums), (side * side, layers + colours), np.float64)
    maps = carray(pointer(job.maps), (job.frames, side * side, layers + colours), np.uint8)
    middle = (side - 1) / 2
    spread = middle / math.asinh(job.reach / job.fovea)
    for frame in range(job.frames):
        eye = eyes[frame]
        for cell in range(side * side):
            for plane in range(layers + colours):
                sums[cell, plane] = 0.0
        for row in range(job.height):
            rise = eye[7] * up[row] - eye[8]  # the same along a row, since the cameras never roll
            for column in range(job.width):
                depth = metres[pixels[frame, row, column, 0]]
                z = eye[11] + depth * rise
                if not _LAYERS[0] <= z < _LAYERS[-1]:
                    continue
                x = eye[9] + depth * (eye[0] * across[column] + eye[1] * up[row] - eye[2])
                y = eye[10] + depth * (eye[3] * across[column] + eye[4] * up[row] - eye[5])
                x, y = x - tools[frame, 0], y - tools[frame, 1]
                if max(abs(x), abs(y)) >= 0.999 * job.reach:
                    continue
                x, y = (
                    middle + spread * math.asinh(x / job.fovea),
                    middle + spread * math.asinh(y / job.fovea),
                )
                layer = (z >= _LAYERS[1]) + (z >= _LAYERS[2]) + (z >= _LAYERS[3])
                # Each point is shared among four cells, so that the map moves smoothly with it.
                for i in range(int(x), int(x) + 2):
                    for j in range(int(y), int(y) + 2):
                        area = depth * depth * (1.0 - abs(x - i)) * (1.0 - abs(y - j))
                        sums[i * side + j, layer] += area
                        for colour in range(colours):
                            seen = pixels[frame, row, column, 1 + colour]
                            sums[i * side + j, layers + colour] += area * seen
        for cell in range(side * side):
            total = 1.0
            for layer in range(layers):
                area = sums[cell, layer]
                maps[frame, cell, layer] = (
                    int(min(job.levels * math.log1p(area), 255.0) + 0.5) if area else 0
                )
                total += area
            for plane in range(layers, layers + colours):
                maps[frame, cell, plane] = int(sums[cell, plane] / total + 0.5)
