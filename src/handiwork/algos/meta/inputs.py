"""All that a meta-learner is given: observations with no goal, its own actions, and rewards."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.learn.wrappers import compressed
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.sim.pool import Floats

Mask = NDArray[np.bool_]

_FULL_REWARD = 10.0


class Held(NamedTuple):
    """What came of holding an action for a few steps, with a row for each episode."""

    obs: Floats
    actions: Float32s  # as drawn, before any clipping
    rewards: Floats  # (episodes, steps)
    next_obs: Floats  # where an episode ended, its true final observation
    ended: Mask


def full(rewards: Floats) -> Mask:
    """Which steps had the full reward. It stands in for success, which is never told."""
    return rewards >= _FULL_REWARD - 1e-6


@dataclass(frozen=True, eq=False)
class Senses:
    encoder: Encoder
    reward: str  # dense or compressed
    action_repeat: int

    def inputs(self, obs: Floats) -> Float32s:
        return self.encoder(obs, np.zeros(obs.shape[:-1], np.int64))

    def paid(self, rewards: Floats) -> Float32s:
        """The mean over the last axis, from 0 to about 1."""
        if self.reward == "compressed":
            rewards = compressed(rewards, full(rewards))
        return (rewards.mean(axis=-1) / _FULL_REWARD).astype(np.float32)
