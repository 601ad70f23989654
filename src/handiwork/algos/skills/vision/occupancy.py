"""Occupancy maps: how much surface a depth camera sees in each cell of a grid around the gripper.

A map needs the camera's calibration and the arm's own pose, which a real robot has. It spares a
small network from learning geometry, and from learning each skill anew at each place.
"""

import math

import numpy as np

from handiwork.algos.skills.vision.augmentation import Bytes
from handiwork.policy.encoder import Float32s

NEAREST, FARTHEST = 0.5, 2.0  # metres, which the depths 0 and 255 stand for
CAMERA_SIZE, CROP = 128, (48, 4, 80, 120)  # the upper rows never show the table's near half
SIDE, LAYERS = 24, 4
HEIGHTS = (0.008, 0.04, 0.075, 0.125, 0.2)  # the layers' edges, above the table
LEVELS_PER_LOG = 56.0  # a map holds this times the logarithm of one plus the area seen in a cell
# Cells are a centimetre wide under the gripper, and ever wider out to the map's reach.
FOVEA, REACH = 0.03, 0.65
# Metres from the gripper to the middle of each of a map's rows, or of its columns.
CELL_OFFSETS = FOVEA * np.sinh(np.linspace(-1.0, 1.0, SIDE) * math.asinh(REACH / FOVEA))


def downsampled(maps: Bytes) -> Float32s:
    """With a ninth of the cells. A master sees too few rewards to fit more."""
    blocks = maps.reshape(len(maps), SIDE // 3, 3, SIDE // 3, 3, -1)
    return blocks.mean(axis=(2, 4), dtype=np.float32) / 64
