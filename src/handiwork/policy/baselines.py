"""The two policies that need no file: the benchmark's scripted experts, and uniform noise."""

import copy
import warnings
from typing import cast

import numpy as np

from handiwork import registry
from handiwork.policy.interface import Carry, Policy
from handiwork.sim.actions import UNIT_BOUNDS, Actions, random_actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, is_foreign
from handiwork.sim.ur5.names import is_ur5


class ExpertPolicy(Policy):
    tasks = ALL_TASKS
    taught = True

    def __init__(self) -> None:
        from metaworld.policies import ENV_POLICY_MAP  # a slow import

        self._experts = [ENV_POLICY_MAP[task]() for task in self.tasks]

    def on(self, pool: Pool) -> Policy:
        """In a UR5 scene, it is the scripted skills in their reference order."""
        if not pool.settings.suite.spec.skills:
            return super().on(pool)
        return registry.policy_kind("skills", "expert")(pool.tasks[0]).on(pool)

    def task_id(self, task: str | None) -> int:
        return 0 if task not in self.tasks and is_ur5(task or "") else super().task_id(task)

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        actions = np.empty((len(obs), self.action_size), np.float32)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Constant")  # about the actions clipped below
            # A copy, because some experts write into their input.
            for row, (one, task_id) in enumerate(zip(obs.copy(), task_ids, strict=True)):
                actions[row] = self._experts[task_id].get_action(one)
        return carry, np.clip(actions, -1.0, 1.0)


class RandomPolicy(Policy):
    """Each episode gets a new random stream; the series of streams is the same for every load."""

    tasks = ALL_TASKS
    needs_task = False

    def __init__(self) -> None:
        self._streams = np.random.default_rng(0)
        self._bounds, self._choices = UNIT_BOUNDS, cast(int | None, None)

    def on(self, pool: Pool) -> Policy:
        ready = copy.copy(self)  # shares the series of streams
        ready._bounds, ready._choices = pool.action_bounds, pool.choices
        return ready

    def initial_carry(self, episodes: int) -> Carry:
        return self._streams.spawn(1)[0]

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        return self.sample(carry, obs, task_ids, carry)

    def sample(
        self, carry: Carry, obs: Floats, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        return carry, random_actions(self._bounds, self._choices, len(obs), rng)

    def task_id(self, task: str | None) -> int:
        return 0 if task is None or is_foreign(task) else super().task_id(task)
