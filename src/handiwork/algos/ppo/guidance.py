"""Reward shaping towards the object, for a task on which nothing has worked for a long time.

Pick-place-wall pays exactly nothing until the fingers close around the puck, and disassemble
nothing more until the nut is off its peg. Among many tasks, the others teach those moves.
"""

import numpy as np

from handiwork.learn.collector import Rollout
from handiwork.sim.pool import Floats

STUCK_AFTER = 200_000  # steps of a task
_REACH = 0.08  # metres over which the reward for nearness falls by a factor of e
_FINGERS = np.array([0.0, 0.0, -0.03])  # from the observed hand
_PER_METRE_LIFTED, _HIGH_ENOUGH = 500.0, 0.15


def finger_distances(obs: Floats) -> Floats:
    """From between the fingers to the object."""
    return np.linalg.norm(obs[..., 0:3] + _FINGERS - obs[..., 4:7], axis=-1)


def guiding_rewards(rollout: Rollout, weights: Floats, repeat: int) -> Floats:
    """For nearing the object and for raising it. Letting it fall takes the latter back."""
    before, after = rollout.obs, rollout.next_obs
    lifted = np.minimum(after[..., 6], _HIGH_ENOUGH) - np.minimum(before[..., 6], _HIGH_ENOUGH)
    paid = repeat * np.exp(-finger_distances(after) / _REACH) + _PER_METRE_LIFTED * lifted
    return weights[rollout.task_ids] * paid
