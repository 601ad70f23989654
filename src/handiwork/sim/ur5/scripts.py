"""Following a scene's plans: the scripted skills."""

from typing import NamedTuple

import numpy as np

from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.ur5.scene import ACTION_SIZES, TILT, TOOL, Mask, Scene

SETTLING_STEPS = 4  # at its goal before a script ends, for the fingers to finish
LONGEST_SCRIPT = 150  # steps; one that is blocked gives up
_GAIN = 3.0  # per second, over the last stretch


class Scripted(NamedTuple):
    actions: Actions  # in tool_lin_ori
    ready: Mask  # the skill's precondition
    arrived: Mask


def is_late(scene: Scene, skills: Ints, clocks: Ints) -> Mask:
    """Whether a skill that reverses halfway has done so, that many steps after its start."""
    skill, step = scene.turning_back or (-1, 0)
    return (skills == skill) & (clocks >= step)


def follow(scene: Scene, obs: Floats, skills: Ints, clocks: Ints) -> Scripted:
    """What each environment's skill does now. It depends on the state, so it corrects errors."""
    count = len(obs)
    ready, opens, final = np.zeros((3, count), bool)
    places, tilts = np.zeros((count, 3)), np.zeros(count)
    for skill, plan in enumerate(scene.plans(obs, is_late(scene, skills, clocks))):
        if (own := skills == skill).any():
            places[own] = plan.place[own]
            for mine, wanted in zip((ready, opens, tilts, final), plan[:1] + plan[2:], strict=True):
                np.copyto(mine, wanted, where=own)
    way = places - obs[:, TOOL]
    turn = tilts - obs[:, TILT] if scene.arm_size > TILT else np.zeros(count)
    distance = np.linalg.norm(way, axis=1, keepdims=True)
    actions = np.zeros((count, ACTION_SIZES["tool_lin_ori"]), np.float32)
    actions[:, 0] = np.where(opens, 1.0, -1.0)
    actions[:, 1:4] = way / np.maximum(distance, 1e-9) * _schedule(distance / scene.speed)
    actions[:, 4] = np.sign(turn) * _schedule(np.abs(turn) / scene.turn_speed)
    return Scripted(actions, ready, final & (distance[:, 0] < 0.004) & (np.abs(turn) < 0.03))


def _schedule(seconds_left: Floats) -> Floats:
    """The share of full speed from which braking for a second at most ends at the goal.

    With the arm's own ramp of a second, that makes a trapezoid.
    """
    return np.minimum(np.minimum(np.sqrt(2.0 * seconds_left), _GAIN * seconds_left), 1.0)
