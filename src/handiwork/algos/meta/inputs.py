"""All that a meta-learner is given: observations with no goal, its own actions, and rewards."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from handiwork.learn.collector import Mask
from handiwork.learn.wrappers import REWARDS
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.sim.environment import METAWORLD
from handiwork.sim.pool import Floats

OBSERVATION_DIM, ACTION_DIM = cast(tuple[int, int], METAWORLD.sizes)
FEEDBACK_SIZE = ACTION_DIM + 2  # the last action, its reward, and whether an episode just ended
_FULL_REWARD = 10.0
_MOVING = [0, 1, 2, 4, 5, 6]  # in an observation: the hand's and the object's positions
TREND_SIZE = 1 + len(_MOVING)


class Transition(NamedTuple):
    """What followed an action that was repeated for a few steps, with a row for each episode."""

    obs: Floats
    actions: Float32s  # as drawn, before any clipping
    rewards: Floats  # (episodes, steps)
    next_obs: Floats  # where an episode ended, its true final observation
    ended: Mask


def is_full_reward(rewards: Floats) -> Mask:
    """Which steps had the full reward. It stands in for success, which is never told."""
    return rewards >= _FULL_REWARD - 1e-6


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Normalises observations and scales rewards, alike in training and in use."""

    encoder: Encoder
    reward: str  # dense or compressed
    action_repeat: int

    def inputs(self, obs: Floats) -> Float32s:
        return self.encoder(obs, np.zeros(obs.shape[:-1], np.int64))

    def mean_reward(self, rewards: Floats) -> Float32s:
        """The mean over the last axis, from 0 to about 1."""
        if self.reward == "compressed":
            rewards = REWARDS["compressed"](rewards, is_full_reward(rewards))
        return (rewards.mean(axis=-1) / _FULL_REWARD).astype(np.float32)

    def context(self, step: Transition, trends: bool) -> Float32s:
        """PEARL's context, with a row for each episode: next observation, action and reward.

        The trend is how the reward changed during the action. It follows, alone and then times
        each move of the hand and the object, which points to where the reward rises.
        """
        parts = [self.inputs(step.next_obs), step.actions, 4 * self.mean_reward(step.rewards) - 2]
        if trends:
            first, last = np.log(np.maximum(step.rewards[:, [0, -1]], 0.0) + 0.01).T
            trend = np.tanh(5.0 * (last - first))[:, None]
            parts += [trend, 2.0 * trend * np.tanh((step.next_obs - step.obs)[:, _MOVING] / 0.02)]
        return np.column_stack(parts).astype(np.float32)
