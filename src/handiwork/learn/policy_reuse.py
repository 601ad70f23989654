"""Probabilistic policy reuse (Fernández and Veloso, AAMAS 2006), for an off-policy learner.

A task that fails is played for a while under another task's one-hot. A grasp that one task has
learned then enters the replay buffer of a task whose own reward does not lead to it. The choice of
that other task is a bandit problem, whose payoff is how far the reward rose meanwhile.
"""

import numpy as np

from handiwork.files import Tree
from handiwork.learn.collector import Step, Wrapper
from handiwork.sim.pool import Floats, Ints

_STEPS = 60, 150  # between two choices of the policy that acts; long enough to fetch an object
_RATE = 0.3  # of the moving average of payoffs, which is short because the policies change
_GREED = 4  # a policy is chosen in proportion to this power of its payoff
_OWN, _SHARED, _UNIFORM = 0.5, 0.3, 0.2  # of choices: by this task's payoffs, all tasks', or none


class PolicyReuse(Wrapper):
    def __init__(self, num_envs: int, tasks: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.probabilities = np.zeros(tasks)  # that another task's policy acts
        self._payoffs = np.zeros((tasks, tasks))  # by the task played, then the one that acts
        self._played, self._acting, self._left = np.zeros((3, num_envs), np.int64)
        self._first, self._highest, self._last = np.zeros((3, num_envs))  # rewards

    def acting(self, task_ids: Ints) -> Ints:
        """For each environment, the task whose policy chooses its next action."""
        for env in np.flatnonzero((self._left <= 0) | (self._played != task_ids)):
            if (pair := (self._played[env], self._acting[env]))[0] != pair[1]:
                rise = self._highest[env] - self._first[env]
                self._payoffs[pair] += _RATE * (rise - self._payoffs[pair])
            self._played[env] = self._acting[env] = task = task_ids[env]
            if self._rng.random() < self.probabilities[task]:
                self._acting[env] = self._rng.choice(len(self._payoffs), p=self._chances(task))
            self._left[env] = self._rng.integers(*_STEPS)
            self._first[env] = self._highest[env] = self._last[env]
        return self._acting.copy()

    def _chances(self, task: int) -> Floats:
        weights = self._payoffs**_GREED
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        chances = _OWN * weights[task] + _SHARED * weights.mean(axis=0) + _UNIFORM / len(weights)
        chances[task] = 0.0
        return np.asarray(chances / chances.sum())

    def step(self, step: Step) -> Step:
        ended, going = step.terminated | step.truncated, self._left > 0
        self._highest[going] = np.maximum(self._highest, step.task_rewards)[going]
        self._last[:] = np.where(ended, 0.0, step.task_rewards)
        self._left[:] = np.where(ended, 0, self._left - 1)
        return step

    def state(self) -> Tree:
        return {
            "payoffs": self._payoffs,
            "choices": np.array([self._played, self._acting, self._left]),
            "rewards": np.array([self._first, self._highest, self._last]),
        }

    def restore(self, state: Tree) -> None:
        self._payoffs[:] = state["payoffs"]
        self._played[:], self._acting[:], self._left[:] = state["choices"]
        self._first[:], self._highest[:], self._last[:] = state["rewards"]
