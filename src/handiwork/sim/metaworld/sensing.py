"""Compiled readers of a thread's MuJoCo data: positions, orientations and contacts."""

import math
from typing import Any

import mujoco
import numpy as np
from numba import carray

from handiwork.sim.jit import compilable, pointer
from handiwork.sim.metaworld.capi import CONTACT, DATA, WARNING, WARNINGS_AT
from handiwork.sim.metaworld.frame import Vec

Quaternion = tuple[float, float, float, float]

_WARNING_KINDS = int(mujoco.mjtWarning.mjNWARNING)
_FAILURES = tuple(
    int(getattr(mujoco.mjtWarning, f"mjWARN_{kind}"))
    for kind in ("CONTACTFULL", "CNSTRFULL", "BADQPOS", "BADQVEL", "BADQACC")
)


@compilable
def doubles(address: int, count: int) -> Any:
    return carray(pointer(address), count, np.float64)


@compilable
def physics_failed(local: Any) -> bool:
    """Whether MuJoCo has dropped contacts or constraints, or reset a state that diverged."""
    warnings = carray(pointer(local.data + WARNINGS_AT), _WARNING_KINDS, WARNING)
    count = 0
    for kind in _FAILURES:
        count += warnings[kind].number
    return count > 0


@compilable
def position(point: Any) -> Vec:
    at, offset = doubles(point.address, 3), point.offset
    return Vec(at[0] + offset[0], at[1] + offset[1], at[2] + offset[2])


@compilable
def orientation(observed: Any) -> Quaternion:
    values = doubles(observed.rotation, 9 if observed.is_matrix else 4)
    if observed.is_matrix:
        return matrix_to_xyzw(values)
    return values[0], values[1], values[2], values[3]


@compilable
def matrix_to_xyzw(m: Any) -> Quaternion:
    """Shepperd's method on a row-major matrix. Ties break as in SciPy, which decides the sign."""
    trace = m[0] + m[4] + m[8]
    if m[0] >= m[4] and m[0] >= m[8] and m[0] >= trace:
        x, y, z, w = 1.0 - trace + 2.0 * m[0], m[3] + m[1], m[6] + m[2], m[7] - m[5]
    elif m[4] >= m[8] and m[4] >= trace:
        x, y, z, w = m[3] + m[1], 1.0 - trace + 2.0 * m[4], m[7] + m[5], m[2] - m[6]
    elif m[8] >= trace:
        x, y, z, w = m[6] + m[2], m[7] + m[5], 1.0 - trace + 2.0 * m[8], m[3] - m[1]
    else:
        x, y, z, w = m[7] - m[5], m[2] - m[6], m[3] - m[1], 1.0 + trace
    length = math.sqrt(x * x + y * y + z * z + w * w)
    return x / length, y / length, z / length, w / length


@compilable
def touching(local: Any) -> bool:
    """Whether both finger pads push on the task's ``held`` geom."""
    data = carray(pointer(local.data), 1, DATA)[0]
    contacts = carray(pointer(data.contact), data.ncon, CONTACT)
    forces = doubles(data.efc_force, data.nefc)
    left = right = 0.0
    for index in range(data.ncon):
        contact = contacts[index]
        if contact.geom1 == local.held_geom or contact.geom2 == local.held_geom:
            other = contact.geom1 + contact.geom2 - local.held_geom
            # A contact without a constraint has address -1: the last force, as in the stock code.
            if other == local.left_pad_geom:
                left += forces[contact.efc_address]
            elif other == local.right_pad_geom:
                right += forces[contact.efc_address]
    return left > 0.0 and right > 0.0
