"""`RLAgent`: a policy behind the calls that Kinitro's agents have."""

import os

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from handiwork.errors import MAX_SEED, InputError, check_integer
from handiwork.policy.interface import as_numbers
from handiwork.policy.loading import load_or_default
from handiwork.sim.pool import Actions


class RLAgent:
    """Acts with a stored policy.

    Args:
        observation_space: Kept as an attribute.
        action_space: If given, its shape must be that of the policy's actions.
        seed: Seeds the noise of ``act(..., deterministic=False)``; None seeds it from the system.
        model_path: Anything that `handiwork.load` takes; by default ``zoo:mt50``.
        task: The task to act on. It may be left out for a policy with one task, or where
            observations end with a one-hot over the policy's tasks.
    """

    def __init__(
        self,
        observation_space: Space[object] | None = None,
        action_space: Space[object] | None = None,
        seed: int | None = None,
        model_path: str | os.PathLike[str] | None = None,
        task: str | None = None,
    ) -> None:
        self.policy = load_or_default(model_path)
        if task is not None:
            self.policy.task_id(task)
        if action_space is not None and action_space.shape != (self.policy.action_size,):
            raise InputError(
                f"this policy's actions have shape ({self.policy.action_size},), not that of "
                f"{action_space}"
            )
        self.observation_space, self.action_space, self.task = observation_space, action_space, task
        self._rng = np.random.default_rng()
        self.reset(seed)

    def act(self, observation: ArrayLike, deterministic: bool = True) -> Actions:
        """The action for one observation, or the actions for a batch."""
        obs, size, tasks = as_numbers(observation), self.policy.observation_size, self.policy.tasks
        task: str | list[str] | None = self.task
        if obs.ndim in (1, 2) and obs.shape[-1] == size + len(tasks):
            obs, one_hots = obs[..., :size], np.atleast_2d(obs[..., size:])
            if not np.array_equal(one_hots, np.eye(len(tasks))[one_hots.argmax(axis=1)]):
                raise InputError(f"the observation's last {len(tasks)} values are not a one-hot")
            task = [tasks[index] for index in one_hots.argmax(axis=1)]
        return self.policy.act(obs, task, rng=None if deterministic else self._rng)

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode. A ``seed``, 0 included, restarts the noise."""
        if seed is not None:
            self._rng = np.random.default_rng(check_integer("seed", seed, 0, MAX_SEED))
