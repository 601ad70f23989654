"""`RLAgent`: a policy behind the calls that Kinitro's agents have."""

import reprlib
from collections.abc import Mapping
from contextlib import closing

import numpy as np
from gymnasium import Space
from numpy.typing import ArrayLike

from handiwork.errors import MAX_SEED, InputError, check_integer
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Images, Memory, as_numbers
from handiwork.policy.loading import Model, load_or_default
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats
from handiwork.sim.suites import OBSERVATION_SIZE, ONE_HOT_ORDERS, is_foreign
from handiwork.wire import IMAGE_KEY, VALUE_KEY

Observation = ArrayLike | Mapping[str, ArrayLike]


class RLAgent:
    """Acts with a stored policy, and keeps its memory from one `reset` to the next.

    Args:
        observation_space: Kept as an attribute.
        action_space: If given, its shape must be that of the policy's actions.
        seed: Seeds the noise of ``act(..., deterministic=False)``; None seeds it from the system.
        model_path: Anything that `handiwork.load` takes; by default ``zoo:mt50``.
        task: The task to act on. It may be left out for a policy with one task, or where
            observations end with a one-hot over the policy's tasks, MT10, MT25 or MT50.
    """

    def __init__(
        self,
        observation_space: Space[object] | None = None,
        action_space: Space[object] | None = None,
        seed: int | None = None,
        model_path: Model | None = None,
        task: str | None = None,
    ) -> None:
        policy = load_or_default(model_path)
        if isinstance(policy, FunctionPolicy) and task and is_foreign(task):
            from handiwork.sim.factory import make  # loads MuJoCo

            with closing(make(task)) as pool:  # only the task can say what the spaces are
                policy, task = policy.on(pool), pool.tasks[0]
        self.policy = policy
        policy.check_standalone()
        if action_space is not None and action_space.shape != (policy.action_size,):
            raise InputError(
                f"this policy's actions have shape ({policy.action_size},), not that of "
                f"{action_space}"
            )
        self.observation_space, self.action_space = observation_space, action_space
        self.task = None if task is None else policy.task_name(task)
        metaworld = policy.observation_size == OBSERVATION_SIZE or policy.frames
        self._one_hots = (ONE_HOT_ORDERS if metaworld else {}) | {len(policy.tasks): policy.tasks}
        self._rng = np.random.default_rng()
        self.reset(seed)

    def act(self, observation: Observation, deterministic: bool = True) -> Actions:
        """The action for one observation, or the actions for a batch."""
        return self._act(*self._read(observation), None, deterministic)

    def _act_once(self, observation: Observation, task: str | None) -> Actions:
        """The action for exactly one observation. ``task`` overrides its one-hot."""
        obs, images = self._read(observation)
        if obs.ndim != 1:
            raise self._wrong_shape(obs)
        return self._act(obs, images, task, True)

    def reset(self, seed: int | None = None) -> None:
        """Begin an episode. A ``seed``, 0 included, restarts the noise."""
        if seed is not None:
            self._rng = np.random.default_rng(check_integer("seed", seed, 0, MAX_SEED))
        self._memory = Memory()

    def _read(self, observation: Observation) -> tuple[Floats, Images | None]:
        if isinstance(observation, tuple) and observation and isinstance(observation[-1], dict):
            raise InputError(
                "act takes the observation alone, and Gymnasium gives its info too; write "
                "observation, info = env.reset()"
            )
        return self.policy.read(observation) if self.policy.sees else (_state(observation), None)

    def _act(
        self, obs: Floats, images: Images | None, task: str | None, deterministic: bool
    ) -> Actions:
        policy, size = self.policy, self.policy.observation_size
        tasks: str | list[str] | None = task or self.task
        if obs.ndim not in (1, 2):
            raise self._wrong_shape(obs)
        if obs.shape[-1] != size:
            if (order := self._one_hots.get(obs.shape[-1] - size)) is None:
                raise self._wrong_shape(obs)
            named = [order[_hot(row)] for row in obs[..., size:].reshape(-1, len(order)).tolist()]
            obs, tasks = obs[..., :size], task or named
        batch, task_ids = policy.checked(obs, tasks, images)
        actions = self._memory.act(policy, batch, task_ids, None if deterministic else self._rng)
        return actions if obs.ndim == 2 else actions[0]

    def _wrong_shape(self, obs: Floats) -> InputError:
        size = self.policy.observation_size
        longer = " or ".join(f"({size + length},)" for length in sorted(self._one_hots))
        return InputError(
            f"an observation has shape ({size},), or with the task's one-hot {longer}, "
            f"not {obs.shape}"
        )


def _state(observation: Observation) -> Floats:
    if not isinstance(observation, Mapping):
        return as_numbers(observation)
    if VALUE_KEY in observation:
        return as_numbers(observation[VALUE_KEY])
    if any(str(key).startswith(IMAGE_KEY) for key in observation):
        raise InputError(
            "this is a camera observation, which withholds the object and the goal from a state "
            "policy; a camera policy is needed, such as zoo:mt10-camera"
        )
    keys = reprlib.repr(list(observation))
    raise InputError(f"the observation has no key {VALUE_KEY!r}, only {keys}")


def _hot(values: list[float]) -> int:
    if values.count(1.0) != 1 or values.count(0.0) != len(values) - 1:
        raise InputError(f"the observation's last {len(values)} values are not a one-hot")
    return values.index(1.0)
