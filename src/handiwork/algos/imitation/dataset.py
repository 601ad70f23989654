"""A labelled dataset: observations, with the teacher's actions for them."""

import numpy as np
from numpy.typing import NDArray

from handiwork.files import Arrays
from handiwork.learn.ring_buffer import RingBuffer, recent_slots
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Ints

_NEWEST_FRACTION = 0.1


class LabelledDataset(RingBuffer):
    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        self._obs = np.zeros((capacity, observation_size), np.float32)
        self._task_ids = np.zeros(capacity, np.int16)
        self._actions = np.zeros((capacity, action_size), np.float32)
        arrays: Arrays = {"obs": self._obs, "task_ids": self._task_ids, "actions": self._actions}
        super().__init__(capacity, arrays)

    def add(self, obs: NDArray[np.floating], task_ids: Ints, actions: Float32s) -> None:
        slots = self._claim(len(obs))
        self._obs[slots], self._task_ids[slots], self._actions[slots] = obs, task_ids, actions

    def sample(
        self, shape: tuple[int, ...], rng: np.random.Generator, newest: float = 0.0
    ) -> tuple[Float32s, Ints, Float32s]:
        """Draw uniformly, but for the fraction ``newest``, which comes from the newest tenth."""
        span = np.where(rng.random(shape) < newest, _NEWEST_FRACTION, 1.0) * len(self)
        slots = recent_slots(
            self._added, (span * rng.random(shape)).astype(np.int64), self._capacity
        )
        return self._obs[slots], self._task_ids[slots].astype(np.int64), self._actions[slots]
