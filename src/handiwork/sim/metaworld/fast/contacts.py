"""Collision detection over a fixed list of pairs: bounding boxes, then MuJoCo's own functions."""

import math
from typing import Any

import mujoco
import numpy as np
from numba import carray, types

from handiwork.sim.jit import call_address, compilable, pointer
from handiwork.sim.metaworld.fast.structs import (
    CONTACT,
    DATA,
    MODEL,
    PAIR,
    PAIR_DETAILS,
    mj_stackAllocNum,
    scratch,
)
from handiwork.sim.metaworld.sensing import doubles

_MOST = mujoco.mjMAXCONPAIR
_CONTACT_BYTES = CONTACT.itemsize
_LEAST_FRICTION = mujoco.mjMINMU
_SURFACE = 1.01  # MuJoCo counts a point within this factor of a box's size as on its surface
mj_addContact = types.ExternalFunction("mj_addContact", types.int32(*[types.intp] * 3))


@compilable
def collide(model: int, data: int, plan: Any) -> None:
    """In place of ``mj_collision``, which spends most of its time finding the pairs."""
    m, d = carray(pointer(model), 1, MODEL)[0], carray(pointer(data), 1, DATA)[0]
    boxes = scratch(data, m.ngeom, 6)
    _bound(m, d, doubles(plan.margins, m.ngeom), boxes)
    pairs = carray(pointer(plan.pairs), plan.pair_count, PAIR)
    found_at = mj_stackAllocNum(data, _MOST * _CONTACT_BYTES // 8)
    found = carray(pointer(found_at), _MOST, CONTACT)
    frictions = carray(pointer(m.geom_friction), (m.ngeom, 3), np.float64)
    d.ncon = 0
    for index in range(len(pairs)):
        a, b = pairs[index].first, pairs[index].second
        if (
            abs(boxes[a, 0] - boxes[b, 0]) > boxes[a, 3] + boxes[b, 3]
            or abs(boxes[a, 1] - boxes[b, 1]) > boxes[a, 4] + boxes[b, 4]
            or abs(boxes[a, 2] - boxes[b, 2]) > boxes[a, 5] + boxes[b, 5]
        ):
            continue
        pair = carray(pointer(plan.details), len(pairs), PAIR_DETAILS)[index]
        for which in range(call_address(pair.function, (model, data, found_at, a, b, pair.margin))):
            if found[which].dist >= pair.reach:
                continue
            if pair.boxes and _spurious(m, d, a, b, pair.margin, found, which):
                continue
            if mj_addContact(model, data, plan.templates + index * _CONTACT_BYTES):
                return  # out of memory, which MuJoCo reports
            contact = carray(pointer(d.contact), d.ncon, CONTACT)[d.ncon - 1]
            _place(contact, found[which])
            for kind in range(5):  # domain randomization changes friction between episodes
                column = (0, 0, 1, 2, 2)[kind]
                one, other = frictions[pair.rubbing[0], column], frictions[pair.rubbing[1], column]
                contact.friction[kind] = max(one, other, _LEAST_FRICTION)


@compilable
def _spurious(m: Any, d: Any, a: int, b: int, margin: float, found: Any, which: int) -> bool:
    """MuJoCo's function for two boxes gives some points that its caller has to drop.

    Those are repeats, and points that lie outside one box without being inside the other.
    """
    point = found[which].pos
    for earlier in range(which):
        other = found[earlier].pos
        if point[0] == other[0] and point[1] == other[1] and point[2] == other[2]:
            return True
    one, two = _box_norm(m, d, a, margin, point), _box_norm(m, d, b, margin, point)
    return max(one, two) > _SURFACE and min(one, two) >= 1 / _SURFACE


@compilable
def _box_norm(m: Any, d: Any, geom: int, margin: float, point: Any) -> float:
    """0 at the box's centre, and 1 on its surface."""
    size = carray(pointer(m.geom_size), (m.ngeom, 3), np.float64)[geom]
    place = carray(pointer(d.geom_xpos), (m.ngeom, 3), np.float64)[geom]
    turn = carray(pointer(d.geom_xmat), (m.ngeom, 3, 3), np.float64)[geom]
    norm = 0.0
    for axis in range(3):
        along = 0.0
        for other in range(3):
            along += turn[other, axis] * (point[other] - place[other])
        norm = max(norm, abs(along) / (size[axis] + margin))
    return norm


@compilable
def _bound(m: Any, d: Any, margins: Any, boxes: Any) -> None:
    """Each geom's axis-aligned bounding box: its centre, then its half sizes."""
    own = carray(pointer(m.geom_aabb), (m.ngeom, 6), np.float64)
    places = carray(pointer(d.geom_xpos), (m.ngeom, 3), np.float64)
    turns = carray(pointer(d.geom_xmat), (m.ngeom, 3, 3), np.float64)
    for geom in range(m.ngeom):
        for axis in range(3):
            centre, half = places[geom, axis], margins[geom]
            for other in range(3):
                centre += turns[geom, axis, other] * own[geom, other]
                half += abs(turns[geom, axis, other]) * own[geom, 3 + other]
            boxes[geom, axis], boxes[geom, 3 + axis] = centre, half


@compilable
def _place(contact: Any, found: Any) -> None:
    """Friction is the same in every direction, so any two tangents do (Duff et al., 2017)."""
    contact.dist = found.dist
    x, y, z = found.frame[0], found.frame[1], found.frame[2]
    length = math.sqrt(x * x + y * y + z * z)
    x, y, z = x / length, y / length, z / length
    sign = math.copysign(1.0, z)
    scale = -1.0 / (sign + z)
    mixed = x * y * scale
    frame = (
        x,
        y,
        z,
        1 + sign * x * x * scale,
        sign * mixed,
        -sign * x,
        mixed,
        sign + y * y * scale,
        -y,
    )
    for index in range(9):
        contact.frame[index] = frame[index]
    for axis in range(3):
        contact.pos[axis] = found.pos[axis]
