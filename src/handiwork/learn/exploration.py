"""Exploring: Gaussian noise around a policy, and now and then a shove.

Noise alone cannot free a hand that has settled on the wrong side of a handle, because the policy
undoes each nudge at the next step. A shove holds one random move for several steps, which
shows the learner states that it would never visit. The fingers stay the policy's, so that a shove
carries a grasped object along and does not drop it.
"""

import numpy as np
from numpy.typing import NDArray

from handiwork.files import Tree
from handiwork.learn.inputs import Singles
from handiwork.learn.rollouts import Act, Collector, Rollout
from handiwork.sim.pool import Floats, Ints


class Shoves:
    """Overrides some environments' actions, and remembers which."""

    def __init__(self, num_envs: int, longest: int, rng: np.random.Generator) -> None:
        self.longest = longest  # in steps, however long an action is held
        self._rng = rng
        self._steps_left = np.zeros(num_envs, np.int64)
        self._actions = np.zeros((num_envs, 3), np.float32)
        self._history: list[NDArray[np.bool_]] = []

    def collect(
        self, collector: Collector, act: Act, chances: Floats, decisions: int, squash: bool
    ) -> tuple[Rollout, NDArray[np.bool_]]:
        """A rollout with shoves at each task's chance, and which of its actions they were."""

        def shoving(obs: Floats, task_ids: Ints) -> Singles:
            return self.apply(act(obs, task_ids), chances[task_ids], collector.action_repeat)

        return collector.collect(shoving, decisions, squash), self.take_history()

    def apply(self, actions: Singles, chances: Floats, repeat: int = 1) -> Singles:
        """``actions``, but for shoves under way and new ones, which begin with these chances."""
        longest = max(self.longest // repeat, 1)
        for env in np.flatnonzero(self._rng.random(len(chances)) < chances):
            self._steps_left[env] = self._rng.integers(longest // 2, longest + 1)
            self._actions[env] = self._rng.choice([-1.0, 0.0, 1.0], 3)
        shoved = self._steps_left > 0
        self._steps_left -= shoved
        self._history.append(shoved)
        if shoved.any():
            actions = actions.copy()
            actions[shoved, :3] = self._actions[shoved]
        return actions

    def take_history(self) -> NDArray[np.bool_]:
        """Which steps (time, envs) were shoved since the last call."""
        history, self._history = np.array(self._history), []
        return history

    def state(self) -> Tree:
        return {"steps_left": self._steps_left, "actions": self._actions}

    def restore(self, state: Tree) -> None:
        self._steps_left[:], self._actions[:] = state["steps_left"], state["actions"]
