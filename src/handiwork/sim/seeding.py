"""The reset seeds of Gymnasium and UR5 tasks, whose goals are numbered starts."""

from functools import cached_property

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.pool import Ints, Pool
from handiwork.sim.suites import OFFICIAL_GOAL_SEED

_GOLDEN = 0x9E3779B9  # 2**32 over the golden ratio


def reset_seed(goal_seed: int, goal: int) -> int:
    """A goal seed's starts have consecutive seeds under 2**32, the official one's from 42.

    Fibonacci hashing places the first, which keeps nearby goal seeds as far apart as can be.
    """
    offset = (goal_seed - OFFICIAL_GOAL_SEED) * _GOLDEN % 2**32 // 2
    return (OFFICIAL_GOAL_SEED + offset) % 2**31 + goal


class SeededPool(Pool):
    """Goal ``i`` is the start with the seed ``reset_seed(goal_seed, i)``."""

    @cached_property
    def _first_seeds(self) -> Ints:
        return np.full(self.num_envs, reset_seed(self.settings.goal_seed, 0))

    def _seeds(self) -> Ints:
        """Those of the episodes under way."""
        return self._first_seeds + self._goals

    def _begin_from_seed(self, envs: Ints, seed: int) -> None:
        self._begin_episodes(envs, seed - self._first_seeds[envs])

    def _state(self) -> Arrays:
        return super()._state() | {"first_seeds": self._first_seeds}
