"""Turn something on a hinge: a door, a faucet, a dial or a lever."""

import math

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, Vec, body, geom, site
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    above,
    both,
    both_mixed,
    closing,
    distance,
    effort,
    funnel,
    ground_distance,
    near,
    near_gaussian,
    outcome,
    shifted,
    weighted_distance,
)


def door_open(f: Frame) -> Outcome:
    door = shifted(f.obj, -0.05, 0.0, 0.0)
    floor = funnel(ground_distance(f.hand, door), 0.12, 0.04, 0.4)
    behind_handle = near(distance(f.hand, shifted(door, 0.05, 0.03, -0.01)), 0.06, 0.5)
    ready = both(above(f.hand.z, floor, floor / 2.0), behind_handle)
    angle_left = math.pi / 2.0 + math.pi / 6.0 + f.joint
    opened = 0.2 * (f.joint < -math.pi / 90.0) + 0.8 * near(angle_left, 0.5, math.pi / 3.0)
    grab, success = closing(f), abs(f.obj.x - f.target.x) <= 0.08
    reward = SOLVED if success else 2.0 * both(ready, grab) + 8.0 * opened
    return outcome(reward, success, ready, grab >= 0.5, grab, opened, 0.0)


def door_close(f: Frame) -> Outcome:
    gap = distance(f.obj, f.target)
    shut = near_gaussian(gap, 0.05, distance(f.obj_start, f.target))
    hand_there = near_gaussian(distance(f.tcp, f.target), 0.0125, distance(f.anchor, f.obj) + 0.1)
    reward = SOLVED if gap < 0.05 else 3.0 * hand_there + 6.0 * shut
    return outcome(reward, gap <= 0.08, False, True, 1.0, hand_there, gap)


@compilable
def _faucet(f: Frame, handle: Vec) -> Outcome:
    gap, away = distance(handle, f.target), distance(handle, f.tcp)
    turned = near(gap, 0.07, abs(distance(f.obj_start, f.target) - 0.07))
    close = near_gaussian(away, 0.01, abs(distance(f.obj_start, f.tcp_start) - 0.01))
    reward = SOLVED if gap <= 0.07 else 4.0 * close + 6.0 * turned
    return outcome(reward, gap <= 0.07, away <= 0.01, True, close, turned, gap)


def faucet_open(f: Frame) -> Outcome:
    return _faucet(f, shifted(f.obj, -0.04, 0.0, 0.03))


def faucet_close(f: Frame) -> Outcome:
    return _faucet(f, f.obj)


def dial_turn(f: Frame) -> Outcome:
    gap, away = distance(f.obj, f.target), distance(shifted(f.obj, 0.05, 0.02, 0.09), f.tcp)
    turned = near(gap, 0.07, abs(distance(f.anchor, f.target) - 0.07))
    close = near_gaussian(away, 0.005, abs(distance(f.anchor, f.tcp_start) - 0.005))
    fist = both_mixed(effort(f, 1.0), close)
    reward = (both_mixed(fist, turned) * 10.0).value
    return outcome(reward, gap <= 0.07, away <= 0.01, True, fist.value, turned, gap)


def lever_pull(f: Frame) -> Outcome:
    weights = (4.0, 1.0, 4.0)
    away = weighted_distance(shifted(f.hand, 0.0, 0.055, 0.07), f.obj, weights)
    margin = weighted_distance(shifted(f.tcp_start, 0.0, 0.055, 0.07), f.anchor, weights)
    ready = near(away, 0.02, margin)
    angle_left = abs(f.joint + math.pi / 2.0)
    turned = near(angle_left, math.pi / 48.0, math.pi / 2.0 - math.pi / 12.0)
    raised = near(distance(f.obj, f.target), 0.04, distance(f.anchor, f.target))
    success = angle_left <= math.pi / 24.0
    return outcome(
        10.0 * both(ready, raised), success, away < 0.03, ready > 0.9, ready, turned, away
    )


_DOOR = Observed(geom("handle"), xyzw=geom("handle"))

TASKS = {
    "door-open-v3": Task(door_open, _DOOR, joint="doorjoint"),
    "door-close-v3": Task(door_close, _DOOR, anchor="hand_init_pos"),
    "faucet-open-v3": Task(
        faucet_open, Observed(site("handleStartOpen", z=-0.01), wxyz="faucetBase")
    ),
    "faucet-close-v3": Task(
        faucet_close, Observed(site("handleStartClose", z=-0.01), wxyz="faucetBase")
    ),
    "dial-turn-v3": Task(
        dial_turn,
        Observed(body("dial"), wxyz="dial"),
        joint="knob_Joint_1",
        swing=0.05,
        anchor="dial_push_position",
    ),
    "lever-pull-v3": Task(
        lever_pull,
        Observed(site("leverStart"), xyzw=geom("objGeom")),
        joint="LeverAxis",
        anchor="_lever_pos_init",
    ),
}
