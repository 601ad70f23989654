"""Visual domain randomization that both modes share: the lights, the camera and textures.

Each function takes episodes' drawn values (n, ...), whose key decides the directions and patterns.
"""

import math
from typing import Any

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import FARTHEST, Camera
from handiwork.sim.cameras.segments import SCENERY
from handiwork.sim.pool import Floats
from handiwork.sim.variation import CAMERA_POSE, KEY, LIGHT_DIRECTION, TEXTURE, uniform

_FINEST, _COARSEST = 0.01, 0.2  # metres: the side of a texture's cells


def _rotations(vectors: Floats) -> Floats:
    from scipy.spatial.transform import Rotation  # a slow import, which most runs never need

    return Rotation.from_rotvec(vectors).as_matrix()


def light_turns(drawn: Floats) -> Floats:
    """Rotations (n, 3, 3) by the drawn angle, each about a level axis of its own."""
    heading = 2.0 * np.pi * uniform(drawn[:, KEY], LIGHT_DIRECTION, 0)
    axes = np.column_stack([np.cos(heading), np.sin(heading), np.zeros(len(drawn))])
    return _rotations(axes * drawn[:, LIGHT_DIRECTION, None])


def moved_cameras(views: Floats, drawn: Floats) -> Floats:
    """Poses (n, 12), a matrix and then a place, moved along and turned about each axis."""
    shares = 2.0 * uniform(drawn[:, KEY, None], CAMERA_POSE, np.arange(6)) - 1.0
    shifts, turns = np.hsplit(shares * drawn[:, CAMERA_POSE, None], 2)
    axes = _rotations(turns) @ views[:, :9].reshape(-1, 3, 3)
    return np.hstack([axes.reshape(-1, 9), views[:, 9:] + shifts])


def textured(frames: Arrays, camera: Camera, fovy: float, views: Floats, drawn: Floats) -> Any:
    """The RGB of frames with all channels, with a solid texture of random cells on the scenery."""
    top, left = camera.window[:2]
    focal_length = camera.size[0] / 2 / math.tan(math.radians(fovy) / 2)
    rgb = frames["rgb"].copy()
    for index, (view, own) in enumerate(zip(views, drawn, strict=True)):
        depth = frames["depth"][index]
        rows, columns = np.nonzero((frames["segmentation"][index] == SCENERY) & (depth < FARTHEST))
        across = (left + columns - (camera.size[1] - 1) / 2) / focal_length
        up = ((camera.size[0] - 1) / 2 - top - rows) / focal_length
        rays = np.column_stack([across, up, -np.ones(len(rows))]) @ view[:9].reshape(3, 3).T
        points = view[9:] + rays * depth[rows, columns, None]
        side = _FINEST * (_COARSEST / _FINEST) ** uniform(own[KEY], TEXTURE, 0)
        # Half a cell off, so that the table's top, at a height of zero, lies inside one layer.
        cells = np.floor(points / side + 0.5).astype(np.int64) @ (1, 2**12, 2**24) + 2**40
        gains = 1.0 + own[TEXTURE] * (2.0 * uniform(own[KEY], cells) - 1.0)
        rgb[index, rows, columns] = np.rint(rgb[index, rows, columns] * gains[:, None]).clip(0, 255)
    return rgb
