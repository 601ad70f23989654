"""Temporally extended exploration, as in εz-greedy (Dabney et al., arXiv 2006.01782).

Gaussian noise alone cannot free a hand that has settled on the wrong side of a handle, because the
policy undoes each nudge at the next step. Holding one random move for several steps (a "shove" in
the flags) shows the learner states that it would never visit. The fingers stay the policy's, so
that the move carries a grasped object along and does not drop it.
"""

import numpy as np

from handiwork.files import Tree
from handiwork.learn.collector import Mask, Wrapper
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Floats, Ints


class RandomMoves(Wrapper):
    """Overrides some environments' actions, and remembers which."""

    def __init__(self, num_envs: int, longest: int, rng: np.random.Generator) -> None:
        self.longest = longest  # in steps, however long an action is held
        self.probabilities = np.zeros(0)  # by task: that a move begins, at each action
        self._rng = rng
        self._steps_left = np.zeros(num_envs, np.int64)
        self._actions = np.zeros((num_envs, 3), np.float32)
        self._history: list[Mask] = []

    def actions(self, actions: Float32s, task_ids: Ints, repeat: int) -> Float32s:
        return self.apply(actions, self.probabilities[task_ids], repeat)

    def apply(self, actions: Float32s, probabilities: Floats, repeat: int = 1) -> Float32s:
        """``actions``, but for moves under way and new ones, which have these probabilities."""
        longest = max(self.longest // repeat, 1)
        for env in np.flatnonzero(self._rng.random(len(actions)) < probabilities):
            self._steps_left[env] = self._rng.integers(longest // 2, longest + 1)
            self._actions[env] = self._rng.choice([-1.0, 0.0, 1.0], 3)
        moving = self._steps_left > 0
        self._steps_left -= moving
        self._history.append(moving)
        if moving.any():
            actions = actions.copy()
            actions[moving, :3] = self._actions[moving]
        return actions

    def take_history(self) -> Mask:
        """Which actions (time, envs) were overridden since the last call."""
        history, self._history = np.array(self._history), []
        return history

    def state(self) -> Tree:
        return {"steps_left": self._steps_left, "actions": self._actions}

    def restore(self, state: Tree) -> None:
        self._steps_left[:], self._actions[:] = state["steps_left"], state["actions"]
