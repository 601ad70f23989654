"""The observation normaliser: standardised features of an observation, and a task one-hot."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from handiwork.sim.pool import Floats, Ints

Float32s = NDArray[np.float32]

_MIN_STD = 0.05  # keeps what has not moved yet in range
_CHANGES = slice(18, 25)
_TABLE_POSITIONS = [0, 1, 4, 5, 11, 12, 25, 26]  # among the features: absolute x and y


def offset_features(obs: Floats) -> Floats:
    """Map Meta-World observations (..., 39) to (..., 43). Any further values follow as they are."""
    hand, obj, goal = obs[..., 0:3], obs[..., 4:7], obs[..., 36:39]
    offsets = np.concatenate([obj - hand, goal - obj], axis=-1)
    change = obs[..., 0:7] - obs[..., 18:25]
    # The tanh makes the last few centimetres as visible as the whole table.
    parts = obs[..., :18], change, goal, offsets, goal - hand, np.tanh(25.0 * offsets)
    return np.concatenate([*parts, obs[..., 39:]], axis=-1)


# Stored policies name their features, so a changed function needs a new name beside the old one.
FEATURES = {"offsets-1": offset_features, "raw": lambda obs: obs}


@dataclass(frozen=True)
class Encoder:
    """An observation normaliser, which turns observations and tasks into a network's input."""

    features: str
    mean: Floats
    std: Floats
    num_tasks: int
    count: int = 0  # observations behind running statistics; 0 where they are fixed

    @classmethod
    def fit(cls, inputs: str, obs: Floats, num_tasks: int) -> Self:
        """The encoder that a config's ``inputs`` names, given first observations (n, size)."""
        if inputs == "raw":
            return cls("raw", np.zeros(obs.shape[1]), np.ones(obs.shape[1]), num_tasks)
        if inputs == "standardised":
            std = np.maximum(obs.std(axis=0), _MIN_STD)
            return cls("raw", obs.mean(axis=0), std, num_tasks, len(obs))
        values = offset_features(obs)
        floor = np.full(values.shape[1], _MIN_STD)
        floor[_CHANGES] = 0.01
        std = np.maximum(values.std(axis=0), floor)
        return cls("offsets-1", values.mean(axis=0), std, num_tasks)

    def state(self) -> dict[str, Any]:
        """For a checkpoint."""
        scales = {"mean": self.mean, "std": self.std, "count": self.count}
        return {"features": self.features, "num_tasks": self.num_tasks} | scales

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(*(state[key] for key in ("features", "mean", "std", "num_tasks", "count")))

    def without_places(self) -> Self:
        """With offsets and heights alone: positions on the table are scaled down to nothing."""
        std = self.std.copy()
        std[_TABLE_POSITIONS] = 1e9
        return replace(self, std=std)

    def updated(self, obs: Floats) -> Self:
        """With ``obs`` (n, size) taken into running statistics."""
        if not self.count:
            return self
        new, shift = len(obs) / (self.count + len(obs)), obs.mean(axis=0) - self.mean
        variance = (1 - new) * (self.std**2 + new * shift**2) + new * obs.var(axis=0)
        std = np.maximum(np.sqrt(variance), _MIN_STD)
        return replace(self, mean=self.mean + new * shift, std=std, count=self.count + len(obs))

    @property
    def observation_size(self) -> int:
        return len(self.mean) - (0 if self.features == "raw" else 4)

    @property
    def size(self) -> int:
        return len(self.mean) + self.num_tasks

    def __call__(self, obs: NDArray[np.floating], task_ids: Ints) -> Float32s:
        """Inputs (..., `size`) for observations (..., observation size) and task indices (...)."""
        inputs = self._blank_inputs.take(task_ids, axis=0)
        inputs[..., : len(self.mean)] = self.normalised(obs, obs.dtype)
        return inputs

    def normalised(self, obs: Any, dtype: DTypeLike) -> Any:
        """The standardised features alone, computed in ``dtype``."""
        mean, std = self.mean.astype(dtype, copy=False), self.std.astype(dtype, copy=False)
        return (FEATURES[self.features](obs) - mean) / std

    @cached_property
    def _blank_inputs(self) -> Float32s:
        """For each task, zeros and then its one-hot."""
        return np.eye(self.num_tasks, self.size, len(self.mean), np.float32)
