"""The observation normaliser: standardised features of an observation, and a task one-hot."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from handiwork.errors import InputError
from handiwork.sim.pool import Floats, Ints

Float32s = NDArray[np.float32]
Pairs = tuple[tuple[int, int], ...]  # of points, each given by where it begins in an observation

POINT_SIZE = 3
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


def goal_offset_features(obs: Floats) -> Floats:
    """A maze's observation, which begins with the position and ends with the goal; and the way."""
    offset = obs[..., -2:] - obs[..., :2]
    return np.concatenate([obs, offset, np.tanh(offset)], axis=-1)


def _as_it_is(obs: Floats) -> Floats:
    return obs


def difference_features(pairs: Pairs, obs: Floats) -> Floats:
    """The observation, the differences between these points, and their tanh."""
    gaps = [obs[..., a : a + POINT_SIZE] - obs[..., b : b + POINT_SIZE] for a, b in pairs]
    return np.concatenate([obs, *gaps, *(np.tanh(25.0 * gap) for gap in gaps)], axis=-1)


# Stored policies name their features, so a changed function needs a new name beside the old one.
FEATURES = {"offsets-1": offset_features, "goal-offset-1": goal_offset_features, "raw": _as_it_is}
_DIFFERENCES = "differences-1:"  # and then the pairs, as in 0-4,4-36
_PAIRS = re.compile(_DIFFERENCES + r"(\d{1,6}-\d{1,6},?){1,64}")


def are_known(features: object) -> bool:
    return isinstance(features, str) and (features in FEATURES or bool(_PAIRS.fullmatch(features)))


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
        if inputs == "differences":
            raise InputError(
                "inputs differences are found by exploring, as ppo, trpo, sac and td3 do; use "
                "offsets, standardised or raw"
            )
        if inputs == "raw":
            return cls("raw", np.zeros(obs.shape[1]), np.ones(obs.shape[1]), num_tasks)
        if inputs == "standardised":
            std = np.maximum(obs.std(axis=0), _MIN_STD)
            return cls("raw", obs.mean(axis=0), std, num_tasks, len(obs))
        if inputs == "goal-offset":
            values = goal_offset_features(obs)
            std = np.maximum(values.std(axis=0), _MIN_STD)
            return cls("goal-offset-1", values.mean(axis=0), std, num_tasks)
        values = offset_features(obs)
        floor = np.full(values.shape[1], _MIN_STD)
        floor[_CHANGES] = 0.01
        std = np.maximum(values.std(axis=0), floor)
        return cls("offsets-1", values.mean(axis=0), std, num_tasks)

    @classmethod
    def with_differences(cls, pairs: Pairs, obs: Floats, num_tasks: int) -> Self:
        """An encoder that adds the differences between these points to the observation."""
        name = _DIFFERENCES + ",".join(f"{a}-{b}" for a, b in pairs) if pairs else "raw"
        values = difference_features(pairs, obs)
        return cls(name, values.mean(axis=0), np.maximum(values.std(axis=0), _MIN_STD), num_tasks)

    @cached_property
    def pairs(self) -> Pairs:
        listed = re.findall(r"(\d+)-(\d+)", self.features.partition(":")[2])
        return tuple((int(a), int(b)) for a, b in listed)

    @property
    def hand_made(self) -> bool:
        """Whether its features rest on what Meta-World's values mean."""
        return self.features == "offsets-1"

    @cached_property
    def _features_of(self) -> Callable[[Floats], Floats]:
        return partial(difference_features, self.pairs) if self.pairs else FEATURES[self.features]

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
        offsets = self.features in ("offsets-1", "goal-offset-1")  # each adds four values
        return len(self.mean) - (4 if offsets else 2 * POINT_SIZE * len(self.pairs))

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
        return (self._features_of(obs) - mean) / std

    @cached_property
    def _blank_inputs(self) -> Float32s:
        """For each task, zeros and then its one-hot."""
        return np.eye(self.num_tasks, self.size, len(self.mean), np.float32)
