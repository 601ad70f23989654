"""Pose control. As three actions move the hand's target within a box, three more turn it."""

import math
from typing import Any

import numpy as np

from handiwork.sim.jit import compilable

RADIANS_PER_STEP = 0.05
_LIMITS = (math.pi / 2, math.pi / 2, math.pi)


@compilable
def turn(angles: Any, actions: Any, quat: Any) -> None:
    """Move ``angles``, and write the target's quaternion, which is the stock one at zero.

    The target is the downward hand, turned about the world's x, then y, then z.
    """
    quat[0], quat[1], quat[2], quat[3] = 1.0, 0.0, 1.0, 0.0
    for axis in range(3):
        change = RADIANS_PER_STEP * min(max(np.float64(actions[axis]), -1.0), 1.0)
        angles[axis] = min(max(angles[axis] + change, -_LIMITS[axis]), _LIMITS[axis])
        cos, sin = math.cos(angles[axis] / 2), math.sin(angles[axis] / 2)
        own, second, third = 1 + axis, 1 + (axis + 1) % 3, 1 + (axis + 2) % 3
        w, a, b, c = quat[0], quat[own], quat[second], quat[third]
        quat[0], quat[own] = cos * w - sin * a, cos * a + sin * w
        quat[second], quat[third] = cos * b - sin * c, cos * c + sin * b
