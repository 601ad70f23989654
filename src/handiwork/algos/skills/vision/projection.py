"""The compiled loop that projects a depth image's points into an occupancy map."""

import ctypes
import math

import numpy as np
from numba import carray, types

from handiwork.algos.skills.vision import occupancy
from handiwork.algos.skills.vision.augmentation import Bytes
from handiwork.algos.skills.vision.occupancy import FOVEA, HEIGHTS, LAYERS, REACH, SIDE
from handiwork.sim.jit import compile_to_c, pointer
from handiwork.sim.pool import Floats
from handiwork.sim.ur5.scene import FOVY

_TOP, _LEFT, _HEIGHT, _WIDTH = occupancy.CROP
_CENTRE = (occupancy.CAMERA_SIZE - 1) / 2
_PIXEL = math.tan(math.radians(FOVY) / 2) / (occupancy.CAMERA_SIZE / 2)
# For each metre of depth: how far a column lies to the right, and a row up.
_ACROSS = _PIXEL * (_LEFT + np.arange(_WIDTH) - _CENTRE)
_UP = _PIXEL * (_CENTRE - _TOP - np.arange(_HEIGHT))
_METRES = np.linspace(occupancy.NEAREST, occupancy.FARTHEST, 256)
_METRES[[0, -1]] = 100.0  # either end means no reading, which lies outside the map


def project(pixels: Bytes, camera_poses: Floats, tools: Floats) -> Bytes:
    """Maps (n, side, side, layers and any colours) of ``pixels`` (n, height, width, channels)."""
    assert pixels.shape[1:3] == (_HEIGHT, _WIDTH)
    count, colours = len(pixels), pixels.shape[3] - 1
    maps = np.empty((count, SIDE, SIDE, LAYERS + colours), np.uint8)
    poses = np.ascontiguousarray(np.hstack([camera_poses, tools]), np.float64)
    arrays = np.ascontiguousarray(pixels), poses, np.empty(maps.shape[1:]), maps
    address = compile_to_c(_project, types.void(*[types.intp] * 6))
    compiled = ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 6)(address)
    compiled(count, colours, *(array.ctypes.data for array in arrays))
    return maps


def _project(
    count: int, colours: int, pixels_at: int, poses_at: int, sums_at: int, maps_at: int
) -> None:
    pixels = carray(pointer(pixels_at), (count, _HEIGHT, _WIDTH, 1 + colours), np.uint8)
    # The camera's rotation matrix and position, then the tool's position.
    poses = carray(pointer(poses_at), (count, 15), np.float64)
    sums = carray(pointer(sums_at), (SIDE * SIDE, LAYERS + colours), np.float64)
    maps = carray(pointer(maps_at), (count, SIDE * SIDE, LAYERS + colours), np.uint8)
    middle = (SIDE - 1) / 2
    spread = middle / math.asinh(REACH / FOVEA)
    for frame in range(count):
        pose = poses[frame]
        for cell in range(SIDE * SIDE):
            for plane in range(LAYERS + colours):
                sums[cell, plane] = 0.0
        for row in range(_HEIGHT):
            up = _UP[row]
            rise = pose[7] * up - pose[8]  # the same along a row, since the cameras never roll
            for column in range(_WIDTH):
                depth, across = _METRES[pixels[frame, row, column, 0]], _ACROSS[column]
                z = pose[11] + depth * rise
                if not HEIGHTS[0] <= z < HEIGHTS[-1]:
                    continue
                x = pose[9] + depth * (pose[0] * across + pose[1] * up - pose[2]) - pose[12]
                y = pose[10] + depth * (pose[3] * across + pose[4] * up - pose[5]) - pose[13]
                if max(abs(x), abs(y)) >= 0.999 * REACH:
                    continue
                x = middle + spread * math.asinh(x / FOVEA)
                y = middle + spread * math.asinh(y / FOVEA)
                layer = (z >= HEIGHTS[1]) + (z >= HEIGHTS[2]) + (z >= HEIGHTS[3])
                # Each point is shared among four cells, so that the map moves smoothly with it.
                for i in range(int(x), int(x) + 2):
                    for j in range(int(y), int(y) + 2):
                        area = depth * depth * (1.0 - abs(x - i)) * (1.0 - abs(y - j))
                        sums[i * SIDE + j, layer] += area
                        for colour in range(colours):
                            seen = pixels[frame, row, column, 1 + colour]
                            sums[i * SIDE + j, LAYERS + colour] += area * seen
        for cell in range(SIDE * SIDE):
            total = 1.0
            for layer in range(LAYERS):
                area = sums[cell, layer]
                level = occupancy.LEVELS_PER_LOG * math.log1p(area) if area else 0.0
                maps[frame, cell, layer] = int(min(level, 255.0) + 0.5)
                total += area
            for plane in range(LAYERS, LAYERS + colours):
                maps[frame, cell, plane] = int(sums[cell, plane] / total + 0.5)
