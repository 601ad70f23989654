"""What networks see: fixed functions of the official observation, standardised, and the task."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.pool import Floats, Ints

Singles = NDArray[np.float32]

# Stored policies name their features. A change to `features` needs a new name beside this one.
FEATURES = "offsets-1"
FEATURE_SIZE = 43
_CHANGES = slice(18, 25)


def features(obs: Floats) -> Floats:
    """Map observations (..., 39) to (..., `FEATURE_SIZE`)."""
    hand, obj, goal = obs[..., 0:3], obs[..., 4:7], obs[..., 36:39]
    offsets = np.concatenate([obj - hand, goal - obj], axis=-1)
    change = obs[..., 0:7] - obs[..., 18:25]
    # The tanh makes the last few centimetres as visible as the whole table.
    parts = obs[..., :18], change, goal, offsets, goal - hand, np.tanh(25.0 * offsets)
    return np.concatenate(parts, axis=-1)


@dataclass(frozen=True)
class Encoder:
    """Turns observations and task indices into a network's input."""

    mean: Floats
    std: Floats
    num_tasks: int

    @classmethod
    def fit(cls, obs: Floats, num_tasks: int) -> Self:
        """Standardise once, on ``obs`` (n, 39). Floors keep what has not moved yet in range."""
        values = features(obs)
        floor = np.full(FEATURE_SIZE, 0.05)
        floor[_CHANGES] = 0.01
        return cls(values.mean(axis=0), np.maximum(values.std(axis=0), floor), num_tasks)

    @property
    def size(self) -> int:
        return FEATURE_SIZE + self.num_tasks

    def __call__(self, obs: Floats, task_ids: Ints) -> Singles:
        inputs = np.zeros((len(obs), self.size), np.float32)
        inputs[:, :FEATURE_SIZE] = (features(obs) - self.mean) / self.std
        inputs[np.arange(len(obs)), FEATURE_SIZE + task_ids] = 1.0
        return inputs
