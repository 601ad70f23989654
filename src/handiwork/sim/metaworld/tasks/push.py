"""Move an object across the table."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, Vec, body, geom
from handiwork.sim.metaworld.grasping import cage, pinch, plain_grasp, reach_and_squeeze
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    arrival,
    both,
    both_mixed,
    distance,
    gripped,
    lifted,
    near,
    outcome,
    weighted_distance,
)


@compilable
def _pushed(f: Frame, reward: float, success: bool, held: float, placed: float) -> Outcome:
    at_obj, raised = distance(f.obj, f.tcp) <= 0.03, gripped(f) and lifted(f, 0.02)
    return outcome(reward, success, at_obj, raised, held, placed, distance(f.obj, f.target))


def push(f: Frame) -> Outcome:
    gap, placed = arrival(f, 0.05)
    held = plain_grasp(f, 0.015, 0.05, 0.005)
    reward = held * 2.0
    if distance(f.obj, f.tcp) < 0.02 and f.opening > 0:
        reward = reward + (reward + 1.0 + 5.0 * placed).value
    return _pushed(f, SOLVED if gap < 0.05 else reward.value, gap <= 0.05, held.value, placed)


def push_wall(f: Frame) -> Outcome:
    gap, placed = arrival(f, 0.05)
    held = plain_grasp(f, 0.015, 0.05, 0.005)
    reward = held * 2.0
    if distance(f.obj, f.tcp) < 0.02 and f.opening > 0:
        if f.obj.y > 0.75:
            reward = reward + 1.0 + 4.0 + 3.0 * placed
        else:
            corner, weights = Vec(-0.05, 0.77, f.obj.z), (3.0, 1.0, 1.0)
            margin = weighted_distance(f.obj_start, corner, weights)
            reward = (
                reward + 1.0 + 4.0 * near(weighted_distance(f.obj, corner, weights), 0.05, margin)
            )
    return _pushed(f, SOLVED if gap < 0.05 else reward.value, gap <= 0.07, held.value, placed)


def push_back(f: Frame) -> Outcome:
    gap, placed = arrival(f, 0.05)
    held = pinch(f, 0.007, 0.003, 0.01)
    reward = both(held, placed)
    moved = distance(f.obj_start, f.target) - gap > 0.01
    if distance(f.obj, f.tcp) < 0.01 and 0 < f.opening < 0.55 and moved:
        reward += 1.0 + 5.0 * placed
    return _pushed(f, SOLVED if gap < 0.05 else reward, gap <= 0.07, held, placed)


def soccer(f: Frame) -> Outcome:
    weights = (3.0, 1.0, 1.0)
    gap = weighted_distance(f.obj, f.target, weights)
    placed = near(gap, 0.07, weighted_distance(f.obj, f.obj_start, weights))
    goal_line = f.target.y - 0.1
    if f.obj.y > goal_line and abs(f.obj.x - f.target.x) > 0.1:
        placed = min(max(placed - 2.0 * (f.obj.y - goal_line) / (1.0 - goal_line), 0.0), 1.0)
    held = pinch(f, 0.013, 0.01, 0.005)
    reward = SOLVED if gap < 0.07 else 3.0 * held + 6.5 * placed
    return _pushed(f, reward, distance(f.obj, f.target) <= 0.07, held, placed)


@compilable
def _sweep(f: Frame, target: Vec, held: float) -> Outcome:
    gap = distance(f.obj, target)
    placed = near(gap, 0.05, distance(f.obj_start, target))
    reward = SOLVED if gap < 0.05 else 2.0 * held + 6.0 * both(held, placed)
    return outcome(
        reward, gap <= 0.05, distance(f.obj, f.tcp) <= 0.03, gripped(f), held, placed, gap
    )


def sweep(f: Frame) -> Outcome:
    return _sweep(f, f.target, pinch(f, 0.02, 0.01, 0.005))


def sweep_into(f: Frame) -> Outcome:
    return _sweep(f, Vec(f.target.x, f.target.y, f.obj.z), pinch(f, 0.02, 0.005, 0.01))


def move_mug(f: Frame) -> Outcome:
    weights = (2.0, 2.0, 1.0)
    error = weighted_distance(f.obj, f.target, weights)
    placed = near(error, 0.05, weighted_distance(f.obj_start, f.target, weights))
    held = reach_and_squeeze(f, f.obj, cage(f, f.obj, f.obj_start, 0.02, 0.05, 0.05), 0.7, 0.04)
    gap, away = distance(f.obj, f.target), distance(f.obj, f.tcp)
    reward = both_mixed(held, placed)
    if away < 0.04 and f.opening > 0:
        reward = reward + (1.0 + 5.0 * placed)
    paid = SOLVED if error < 0.05 else reward.value
    return outcome(paid, gap <= 0.07, away <= 0.03, gripped(f), held.value, placed, gap)


_BY_BODY = Observed(body("obj"), xyzw=geom("objGeom"))
_BY_GEOM = Observed(geom("objGeom"), xyzw=geom("objGeom"))
_MUG = Task(move_mug, Observed(body("obj"), xyzw=geom("mug")), held="mug")

TASKS = {
    "push-v3": Task(push, _BY_BODY, held="objGeom"),
    "push-wall-v3": Task(push_wall, _BY_GEOM, held="objGeom"),
    "push-back-v3": Task(push_back, _BY_GEOM, held="objGeom"),
    "soccer-v3": Task(
        soccer, Observed(body("soccer_ball"), xyzw=body("soccer_ball")), held="objGeom"
    ),
    "sweep-v3": Task(sweep, Observed(body("obj"), wxyz="obj"), held="objGeom"),
    "sweep-into-v3": Task(sweep_into, _BY_BODY, held="objGeom"),
    "coffee-push-v3": _MUG,
    "coffee-pull-v3": _MUG,
}
