"""The two policies that need no file: the benchmark's scripted experts, and uniform noise."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from handiwork import registry
from handiwork.errors import InputError
from handiwork.policy.interface import Carry, Policy
from handiwork.sim.actions import UNIT_BOUNDS, Actions, random_actions
from handiwork.sim.arms import split_arm
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, OBSERVATION_SIZE, is_foreign, is_own
from handiwork.sim.ur5.names import is_ur5


class ExpertPolicy(Policy):
    tasks = ALL_TASKS
    taught = True

    def __init__(self) -> None:
        from metaworld.policies import ENV_POLICY_MAP  # a slow import

        scripts = (ENV_POLICY_MAP[task]() for task in self.tasks)
        self._experts: list[Callable[[Floats], Any]] = [partial(_scripted, one) for one in scripts]
        self._sizes = OBSERVATION_SIZE, 4

    @property
    def observation_size(self) -> int:
        return self._sizes[0]

    @property
    def action_size(self) -> int:
        return self._sizes[1]

    def on(self, pool: Pool) -> Policy:
        """In a UR5 scene, it is the scripted skills in their reference order."""
        from handiwork.sim.metaworld.own.definition import read_definition

        if (suite := pool.settings.suite).spec.skills:
            return registry.policy_kind("skills", "expert")(pool.tasks[0]).on(pool)
        if not suite.spec.sawyer:
            return super().on(pool)
        ready = copy.copy(self)
        ready._sizes = pool.sizes
        for task in filter(is_own, pool.tasks):
            own = read_definition(split_arm(suite.source(task))[0])
            if not own.expert:
                raise InputError(f"{task} has no scripted expert; define expert(obs) in it")
            ready.tasks = (*ready.tasks, task)
            ready._experts = [*ready._experts, partial(own.expert_action, size=pool.sizes[1])]
        return ready

    def checked(self, array: Floats, task: Any, images: Any = None) -> tuple[Any, Ints]:
        for name in filter(is_own, [task] if isinstance(task, str) else task or ()):
            if name not in self.tasks:
                raise InputError(f"for the expert of {name}, call expert(obs) in that file")
        return super().checked(array, task, images)

    def task_id(self, task: str | None) -> int:
        later = task not in self.tasks and (is_ur5(task or "") or is_own(task or ""))  # `on` tells
        return 0 if later else super().task_id(task)

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        actions = np.zeros((len(obs), self.action_size), np.float32)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Constant")  # about the actions clipped below
            # A copy, because some experts write into their input.
            for row, (one, task_id) in enumerate(zip(obs.copy(), task_ids, strict=True)):
                *moves, actions[row, -1] = self._experts[task_id](one)
                actions[row, : len(moves)] = moves
        return carry, np.clip(actions, -1.0, 1.0)


def _scripted(script: Any, obs: Floats) -> Any:
    return script.get_action(obs[:OBSERVATION_SIZE])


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
