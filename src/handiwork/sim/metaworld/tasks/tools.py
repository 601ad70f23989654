"""Hold one thing by its handle and use it on another."""

import math

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, Vec, body, site
from handiwork.sim.metaworld.grasping import (
    cage,
    grasp,
    reach_and_squeeze,
)
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    Mixed,
    both,
    both_mixed,
    distance,
    funnel,
    gripped,
    ground_distance,
    lifted,
    near,
    outcome,
    shifted,
    upright,
    weighted_distance,
)


@compilable
def _handle(f: Frame, half_length: float) -> tuple[Vec, float]:
    """The point to grasp, which may be anywhere along the handle, and how well it is caged."""
    x = f.hand.x if abs(f.obj.x - f.hand.x) < half_length else f.obj.x
    point = Vec(x, f.obj.y, f.obj.z)
    return point, cage(f, point, f.obj_start, 0.015, 0.02, 0.01)


@compilable
def _wielded(held: Mixed, placed: float, level: float, success: bool, least: float) -> Outcome:
    """A success pays in full if the shaped reward is above ``least``."""
    reward = ((held * 2.0 + 6.0 * placed) * level).value
    paid = SOLVED if success and reward > least else reward
    return outcome(paid, success, level, held.value >= 0.5, held.value, placed, 0.0)


def assembly(f: Frame) -> Outcome:
    point, caged = _handle(f, 0.01)
    ring = f.marks[0]
    off_axis = ground_distance(f.target, ring)
    success = off_axis < 0.02 and f.target.z > ring.z
    mouth = 0.02 if success else 0.01
    aim = Vec(f.target.x, f.target.y, funnel(off_axis, mouth, 0.02, 0.2))
    error = weighted_distance(aim, ring, (1.0, 1.0, 3.0))
    placed = 0.1 * (ring.z > 0.02 or off_axis < mouth) + 0.9 * near(error, 0.02, 0.4)
    held = reach_and_squeeze(f, point, caged, 1.0, 0.01)
    return _wielded(held, placed, upright(f, 0.707, 0.707, 0.4), success, -math.inf)


def disassemble(f: Frame) -> Outcome:
    ring = f.marks[0]
    error = distance(shifted(f.target, 0.0, 0.0, 0.1), ring)
    placed = 0.1 * (ring.z > 0.02) + 0.9 * near(error, 0.02, 0.2)
    held = grasp(f, _handle(f, 0.01)[1], 1.0)
    return _wielded(held, placed, upright(f, 0.707, 0.707, 0.4), f.obj.z > f.target.z, -math.inf)


def hammer(f: Frame) -> Outcome:
    head = shifted(f.obj, 0.16, 0.06, 0.0)
    placed = 0.1 * (head.z > 0.02) + 0.9 * near(distance(f.target, head), 0.02, 0.2)
    held = grasp(f, _handle(f, 0.07)[1], 1.0)
    return _wielded(held, placed, upright(f, 1.0, 0.0, 0.4), f.joint > 0.09, 5.0)


def stick_push(f: Frame) -> Outcome:
    stick, stick_start = shifted(f.obj, 0.015, 0.0, 0.0), f.anchor
    away, gap = distance(stick, f.tcp), distance(f.second_obj, f.target)
    placed = near(distance(stick, f.target), 0.12, distance(stick_start, f.target) - 0.12)
    off_table = stick.z - 0.01 > stick_start.z
    if away < 0.02 and f.opening > 0 and off_table:
        pushed = near(gap, 0.12, distance(f.obj_start, f.target) - 0.12)
        held, reward = 1.0, SOLVED if gap <= 0.12 else 2.0 + 5.0 * placed + 3.0 * pushed
    else:
        held = reward = grasp(f, cage(f, stick, stick_start, 0.04, 0.05, 0.01), 1.0).value
    raised = gripped(f) and off_table
    return outcome(reward, raised and gap <= 0.12, away <= 0.03, raised, held, placed, gap)


def stick_pull(f: Frame) -> Outcome:
    stick, stick_start, handle, tip = f.obj, f.anchor, f.second_obj, f.marks[0]
    jug, weights = shifted(handle, 0.05, 0.0, 0.0), (1.0, 1.0, 2.0)
    away, gap = distance(stick, f.tcp), distance(handle, f.target)
    margin = weighted_distance(stick_start, shifted(f.obj_start, 0.05, 0.0, 0.0), weights)
    placed = near(weighted_distance(stick, jug, weights), 0.05, margin)
    hooked = tip.x >= handle.x and abs(tip.y - handle.y) <= 0.04 and abs(tip.z - handle.z) <= 0.06
    success = hooked and gap <= 0.12
    if away < 0.02 and f.opening > 0 and stick.z - 0.01 > stick_start.z:
        held, reward = 1.0, 1.0 + both(1.0, placed)
        if hooked:
            stick_home = near(distance(stick, f.target), 0.05, distance(stick_start, f.target))
            jug_home = near(distance(jug, f.target), 0.05, distance(f.obj_start, f.target))
            reward = SOLVED if success else reward + 5.0 + 2.0 * stick_home + jug_home
        else:
            reward += 5.0 * placed
    else:
        grip = grasp(f, cage(f, stick, f.obj_start, 0.014, 0.05, 0.01), 1.0)
        held, reward = grip.value, both_mixed(grip, placed).value
    raised = gripped(f) and lifted(f, 0.02)
    return outcome(reward, success, away <= 0.03, raised, held, placed, gap)


_WRENCH = Observed(site("RoundNut-8"), wxyz="RoundNut")
_STICK = Observed(body("stick"), xyzw=body("stick"))

TASKS = {
    "assembly-v3": Task(assembly, _WRENCH, marks=(site("RoundNut"),)),
    "disassemble-v3": Task(disassemble, _WRENCH, marks=(site("RoundNut"),)),
    "hammer-v3": Task(
        hammer,
        Observed(body("hammer"), wxyz="hammer"),
        Observed(body("nail_link"), wxyz="nail_link"),
        joint="NailSlideJoint",
    ),
    "stick-push-v3": Task(
        stick_push,
        _STICK,
        Observed(site("insertion", y=0.09)),
        held="objGeom",
        anchor="stick_init_pos",
    ),
    "stick-pull-v3": Task(
        stick_pull,
        _STICK,
        Observed(site("insertion")),
        held="objGeom",
        marks=(site("stick_end"),),
        anchor="stick_init_pos",
    ),
}
