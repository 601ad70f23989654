"""How well each task goes, judged from reward alone, for a learner that is told of no success."""

import numpy as np

from handiwork.files import Tree
from handiwork.learn.collector import Rollout
from handiwork.sim.pool import Floats

_MEMORY = 2000  # steps of an environment
_SOLVED = 0.85  # of the highest reward: an episode spends its first steps on the way there


class RewardLevels:
    """Each task's recent mean reward, against the highest that any task has paid."""

    def __init__(self, tasks: int) -> None:
        self._means, self._highest = np.zeros(tasks), np.zeros(1)

    def add(self, rollout: Rollout, repeat: int) -> None:
        task_ids, rewards = rollout.task_ids.ravel(), rollout.rewards.ravel() / repeat
        sums, counts = (np.bincount(task_ids, w, len(self._means)) for w in (rewards, None))
        rate = min(len(rollout.rewards) * repeat / _MEMORY, 1.0)
        self._means += rate * (sums / np.maximum(counts, 1) - self._means)
        self._highest[:] = max(self._highest[0], rewards.max())

    def solved(self) -> Floats:
        """From 0 to 1, as a success rate would be. The cube keeps a plateau from counting."""
        return np.clip(self._means / max(_SOLVED * self._highest[0], 1e-9), 0.0, 1.0) ** 3

    def state(self) -> Tree:
        return {"means": self._means, "highest": self._highest}

    def restore(self, state: Tree) -> None:
        self._means[:], self._highest[:] = state["means"], state["highest"]
