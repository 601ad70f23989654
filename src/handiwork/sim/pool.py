"""What every pool shares: goals, autoreset, checks on input, and snapshots."""

import copy
import os
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import HandiworkError, InputError, check_integer
from handiwork.files import Arrays
from handiwork.sim.abilities import ABILITY_OF, Branching, MissingAbilityError, require
from handiwork.sim.actions import Actions, as_actions, random_actions
from handiwork.sim.snapshots import Snapshot, Stored, as_snapshot
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.suites import GOAL

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Observations: TypeAlias = Any  # an array with a row for each environment, or a dict of such arrays

INFO_KEYS = (
    "unscaled_reward",
    "success",
    "near_object",
    "grasp_success",
    "grasp_reward",
    "in_place_reward",
    "obj_to_target",
)
_MASK_KEYS = tuple(f"_{key}" for key in INFO_KEYS)


class Pool(VectorEnv[Any, Any, Any], ABC):
    """A Gymnasium vector environment, by default with same-step autoreset.

    Environment ``i`` is playing goal ``goals[i]`` of task ``tasks[task_ids[i]]``. What only
    some pools can do is in `handiwork.sim.abilities`.
    """

    _workers: Sequence[Any] = ()  # other processes that hold some of its environments

    def __init__(
        self,
        spec: PoolSpec,
        seed: int | None,
        view: View,
        threads: int,
        spaces: tuple[Box, Box | Discrete],
    ) -> None:
        """``spaces`` are one environment's flat observations and actions."""
        observations, actions = spaces
        self._arguments = spec, seed, view, threads  # which every subclass takes
        self.threads = threads
        self.metadata = {"autoreset_mode": view.autoreset_mode, "render_modes": []}
        self._view = view
        self.tasks = spec.suite.tasks
        self.num_goals = spec.num_goals
        self.hides_goal = view.hide_goal
        self.num_envs = len(self.tasks) * spec.envs_per_task
        self.settings = spec
        self._one_hot = np.eye(len(self.tasks)) if view.one_hot else None
        extra = (0, len(self.tasks) if view.one_hot else 0)
        low = np.pad(observations.low, extra)
        high = np.pad(observations.high, extra, constant_values=1)
        self._set_observation_space(Box(low, high, dtype=np.float64))
        self.single_action_space = actions
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.action_space.seed(seed)
        # The number of discrete actions. Such an action is held as one number: its index.
        self.choices = int(actions.n) if isinstance(actions, Discrete) else None
        actions = Box(0.0, float(actions.n - 1), (1,)) if isinstance(actions, Discrete) else actions
        self.sizes = len(low), actions.low.size  # of an observation and of an action
        self.action_bounds = np.array([actions.low, actions.high], np.float32)
        super().reset(seed=seed)

        self._started, self._pid = False, os.getpid()
        self._task_ids = np.repeat(np.arange(len(self.tasks)), spec.envs_per_task)
        self._next_task_ids = self._task_ids.copy()
        self._goals = np.full(self.num_envs, -1)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._obs = np.zeros((self.num_envs, *observations.shape))
        self.paused = np.zeros(self.num_envs, bool)
        self._ended = np.zeros(self.num_envs, bool)  # and not reset yet

    @property
    def reports_success(self) -> bool:
        """Whether ``info["success"]`` exists. Many Gymnasium environments have no such notion."""
        return True

    @property
    def task_ids(self) -> Ints:
        """Each environment's index into ``tasks``."""
        return self._task_ids.copy()

    @property
    def assigned_tasks(self) -> Ints:
        """What `task_ids` will be once each environment has begun its next episode."""
        return self._next_task_ids.copy()

    @property
    def goals(self) -> Ints:
        """Each environment's goal index in the episode under way; -1 for another pool's goal."""
        return self._goals.copy()

    @property
    def episode_steps(self) -> Ints:
        """For learners: how many steps each environment's episode has had."""
        return self._steps.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        """Start new episodes.

        ``options["goals"]`` gives each environment's goal index for this episode, ``"draws"`` a
        whole number that decides what it draws from ``vary``, and ``"reset_mask"`` picks the
        environments to reset. ``info`` has the keys of a step's, all zero.
        """
        self._check_open()
        options = options or {}
        for name in options.keys() - {"goals", "draws", "reset_mask"}:
            raise InputError(f"unknown reset option {name!r}; use goals, draws or reset_mask")
        envs = np.arange(self.num_envs)
        if options.get("reset_mask") is not None:
            self._check_started("a reset_mask")
            envs = envs[self._per_env("reset_mask", options["reset_mask"], "b", "boolean")]
        goals = None if options.get("goals") is None else self._check_goals(options["goals"])[envs]
        if (draws := options.get("draws")) is not None:
            draws = self._per_env("draws", draws, "iu", "whole number")[envs] % 2**31
        if seed is not None:
            super().reset(seed=check_integer("seed", seed, 0, 2**64 - 1))
            self._goals[envs] = -1  # an order of goals begins again
        self._begin_episodes(envs, goals, draws)
        self._started = True
        begun = np.zeros(self.num_envs, bool)
        begun[envs] = True
        return self.observations(), self._info(np.zeros((self.num_envs, len(INFO_KEYS))), begun)

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observations, Floats, NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]:
        """Advance every environment. ``info`` describes this step even where an episode ended."""
        self._check_started("step()")
        checked, mode = self._check_actions(actions), self._view.autoreset_mode
        due = None if mode is AutoresetMode.SAME_STEP else self._hold_ended()
        checked = self._with_random_actions(checked)
        learned = self._learned_rewards(self._obs, checked, self._task_ids)
        self._obs, outcomes = self._advance(checked)
        self._steps += 1
        rewards = self._rewards(outcomes) if learned is None else learned
        if due is not None:
            outcomes[due] = rewards[due] = 0.0
            self._begin_episodes(due, None)
        terminated, truncated = self._endings(outcomes)
        truncated |= self._steps >= self.settings.max_episode_steps
        info = self._info(outcomes, np.ones(self.num_envs, bool))
        if mode is not AutoresetMode.SAME_STEP:
            self._ended = terminated | truncated
        elif (ended := terminated | truncated).any():
            info["final_obs"] = _by_environment(self.observations(), ended)
            info["final_info"] = self._info(outcomes, ended.copy())
            info["_final_obs"] = info["_final_info"] = ended
            self._begin_episodes(np.flatnonzero(ended), None)
        return self.observations(), rewards, terminated, truncated, info

    def snapshot(self, env: int | None = None) -> Snapshot:
        """Copy the pool's state, its random stream included, or that of one environment."""
        self._check_started("snapshot()")
        if env is not None:
            return require(self, Branching).snapshot_env(env)
        arrays = {name: array.copy() for name, array in self._state().items()}
        if self._ended.any():
            arrays["ended"] = self._ended.copy()
        return Snapshot(self.settings, arrays, dict(self.np_random.bit_generator.state))

    def restore(self, saved: Stored, envs: ArrayLike | None = None) -> Observations:
        """Go back to a snapshot or its file, and return the observations.

        A pool's snapshot fits any pool made alike. An environment's goes into ``envs``, which by
        default are all that are on its task, whatever the pool.
        """
        self._check_open()
        saved = as_snapshot(saved)
        if saved.random_state is None:
            require(self, Branching).restore_env(saved, envs)
        elif envs is not None:
            raise InputError("envs goes with a snapshot of one environment, as snapshot(env) gives")
        else:
            saved.check_fits(self.settings)
            saved.check_shapes(self._shapes(saved.arrays))
            if "ended" in saved.arrays and self._view.autoreset_mode is AutoresetMode.SAME_STEP:
                raise InputError(
                    "the snapshot has episodes that wait for their reset; make the pool with the "
                    "autoreset_mode of the one that it is from"
                )
            self._load(saved.arrays)
            self._ended[:] = saved.arrays.get("ended", False)
            self.np_random.bit_generator.state = copy.deepcopy(saved.random_state)
            self._started, self.paused[:] = True, False
            self._after_restore()
        return self.observations()

    def close(self, **kwargs: Any) -> None:
        """In a forked process, this leaves the pool's processes and windows to the parent."""
        self.closed |= self._pid != os.getpid()
        super().close(**kwargs)

    def __reduce__(self) -> Any:
        """A copy is made anew and restored: a simulator's memory is large, and holds addresses."""
        self._check_open()
        saved, streams = self.snapshot() if self._started else None, self._streams()
        return type(self), self._arguments, (saved, [s.state for s in streams])

    def __setstate__(self, state: Any) -> None:
        saved, streams = state
        for stream, stored in zip(self._streams(), streams, strict=True):
            stream.state = stored
        if saved:
            self.restore(saved)

    def sibling(self, envs_per_task: int, seed: int) -> "Pool":
        """For learners: a new pool like this one, on one core."""
        spec, _, view, _ = self._arguments
        kind: Any = type(self)
        return kind(replace(spec, envs_per_task=envs_per_task), seed, view, 1)

    def hide_frames(self) -> None:
        """For learners and scoring, which draw what they need: give states, whatever the name."""

    def assign_tasks(self, task_ids: Ints) -> None:
        """For learners: move each environment to the given task when its next episode begins."""
        self._next_task_ids[:] = task_ids

    def take_metrics(self) -> dict[str, float]:
        """For the training loop: the means of the tasks' own metrics since the last call."""
        return {}

    def pause(self, mask: NDArray[np.bool_]) -> None:
        """For scoring: these environments' results are not needed until their next episodes."""
        self.paused |= mask

    if not TYPE_CHECKING:  # a type checker would then accept any name

        def __getattr__(self, name):
            """Say why a method that other pools have is missing here."""
            if name in ABILITY_OF:
                raise MissingAbilityError.of(self, ABILITY_OF[name])
            return super().__getattribute__(name)

    @abstractmethod
    def _start(self, envs: Ints) -> Floats:
        """Put ``envs`` at the start of their current task and goal; return their observations."""

    @abstractmethod
    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        """Step all environments; return observations, and outcomes that begin with the reward."""

    def _rewards(self, outcomes: Floats) -> Floats:
        return outcomes[:, 0].copy()

    def _learned_rewards(self, obs: Floats, actions: Actions, task_ids: Ints) -> Floats | None:
        """What ``make(reward=...)`` pays for these steps, if it was given."""
        if (reward := self._view.reward) is None:
            return None
        shown = obs.copy()
        if self.hides_goal:
            shown[:, GOAL] = 0.0
        tasks = [self.tasks[task_id] for task_id in task_ids]
        paid = np.array(reward(shown, actions.clip(*self.action_bounds), tasks), np.float64)
        if paid.shape != (len(obs),) or not np.isfinite(paid).all():
            raise InputError(f"reward must give {len(obs)} finite numbers, one for each step")
        return paid

    def _endings(self, outcomes: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which environments terminated, and which truncated themselves."""
        return np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)

    def _info(self, outcomes: Floats, mask: NDArray[np.bool_]) -> dict[str, Any]:
        """Values by key, each with the ``_key`` mask that Gymnasium's wrappers look for."""
        info: dict[str, Any] = dict(zip(INFO_KEYS, outcomes.T.copy(), strict=True))
        return info | dict.fromkeys(_MASK_KEYS, mask)

    def _state(self) -> Arrays:
        """The live arrays that a snapshot must hold."""
        return {
            "task_ids": self._task_ids,
            "next_task_ids": self._next_task_ids,
            "goals": self._goals,
            "steps": self._steps,
            "observations": self._obs,
        }

    def _shapes(self, saved: Arrays) -> dict[str, tuple[int, ...]]:
        """The shape of each array that `_load` would read from ``saved``."""
        return {name: array.shape for name, array in self._state().items()}

    def _streams(self) -> list[np.random.BitGenerator]:
        return [self.np_random.bit_generator, self.action_space.np_random.bit_generator]

    def _load(self, arrays: Arrays) -> None:
        for name, array in self._state().items():
            array[:] = arrays[name]

    def _after_restore(self) -> None:
        """Bring anything that lives outside `_state` back in line with it."""

    def _diverged(self, env: int, reason: object = None) -> HandiworkError:
        where = f"{self._describe(env)}, goal {self._goals[env]}, at step {self._steps[env] + 1}"
        return HandiworkError(f"{failure(where, reason)}; reset or restore the pool")

    def _hold_ended(self) -> Ints | None:
        """Under next-step autoreset: keep still the environments whose reset is this step."""
        if not len(due := np.flatnonzero(self._ended)):
            return None
        if self._view.autoreset_mode is AutoresetMode.DISABLED:
            raise InputError(
                f"the episode of {self._describe(due[0])} has ended, and autoreset is disabled; "
                'call reset(options={"reset_mask": terminated | truncated})'
            )
        self.paused[due], self._steps[due] = True, 0
        return due

    def _with_random_actions(self, actions: Actions) -> Actions:
        if not self.settings.tremble:
            return actions
        replaced = self.np_random.random((self.num_envs, 1)) < self.settings.tremble
        random = random_actions(self.action_bounds, self.choices, self.num_envs, self.np_random)
        return np.where(replaced, random, actions)

    def _describe(self, env: int) -> str:
        return f"environment {env} ({self.tasks[self._task_ids[env]]})"

    def _next_goals(self, envs: Ints) -> Ints:
        return self.np_random.integers(self.num_goals, size=len(envs))

    def _begin_episodes(self, envs: Ints, goals: Ints | None, draws: Ints | None = None) -> None:
        if goals is None:
            goals = self._next_goals(envs)
        self._task_ids[envs] = self._next_task_ids[envs]
        self._goals[envs] = goals
        self._steps[envs], self.paused[envs], self._ended[envs] = 0, False, False
        self._obs[envs] = self._start(envs)

    def _measured(self) -> Floats:
        return self._obs.copy()

    def observations(self) -> Observations:
        """What the last reset or step gave."""
        obs = self._measured()
        if self.hides_goal:
            obs[:, GOAL] = 0.0
        return obs if self._one_hot is None else np.hstack([obs, self._one_hot[self._task_ids]])

    def _set_observation_space(self, space: Any) -> None:
        self.single_observation_space = space
        self.observation_space = batch_space(space, self.num_envs)

    def _check_open(self) -> None:
        if self.closed:
            raise InputError("this pool is closed; make a new one")
        if self._workers and self._pid != os.getpid():
            raise InputError(
                f"this pool of {self.tasks[0]} was made before a fork, and its worker processes "
                "are the parent's; make it after the fork, or with threads=1"
            )

    def _check_started(self, use: str) -> None:
        self._check_open()
        if not self._started:
            raise InputError(f"call reset() before {use}")

    def _check_entry(self, env: int, step: int = 0) -> Ints:
        """The one environment that is to enter an episode at ``step``."""
        self._check_started("entering an episode")
        check_integer("step", step, 0, self.settings.max_episode_steps - 1)
        return np.array([check_integer("env", env, 0, self.num_envs - 1)])

    def _check_actions(self, actions: ArrayLike) -> Actions:
        wanted = (self.num_envs, self.action_bounds.shape[1])
        rule = f"actions for {self.settings.suite.name} must be numbers of shape {wanted}"
        array = as_actions(actions, f"{rule}, a row for each environment")
        if self.choices:
            array = array[:, None] if array.ndim == 1 else array
            if array.shape != wanted or not np.isin(array, np.arange(self.choices)).all():
                raise InputError(
                    f"actions for {self.settings.suite.name} must be {self.num_envs} whole numbers "
                    f"from 0 to {self.choices - 1}, not {reprlib.repr(array.ravel().tolist())}"
                )
        if array.shape != wanted:
            raise InputError(f"{rule}, a row for each environment, not {array.shape}")
        if not np.isfinite(array).all():
            env = int(np.isfinite(array).all(axis=1).argmin())
            raise InputError(
                f"the action for {self._describe(env)} holds NaN or infinity: {array[env]}"
            )
        return array

    def _check_goals(self, goals: Any) -> Ints:
        array = self._per_env("goals", goals, "iu", "whole number")
        outside = (array < 0) | (array >= self.num_goals)
        if outside.any():
            env = int(outside.argmax())
            raise InputError(
                f"the goal for {self._describe(env)} must be from 0 to {self.num_goals - 1}, "
                f"not {array[env]}"
            )
        return array

    def _check_envs(self, envs: Any) -> Ints:
        """One index, some indices, a mask, or None for all."""
        if envs is None:
            return np.arange(self.num_envs)
        try:
            return np.atleast_1d(np.arange(self.num_envs)[np.asarray(envs)]).ravel()
        except (IndexError, ValueError):
            raise InputError(
                f"envs must be indices from 0 to {self.num_envs - 1} or a mask, not {envs!r}"
            ) from None

    def _per_env(self, name: str, values: Any, dtype_kinds: str, what: str) -> NDArray[Any]:
        wrong = InputError(f"{name} must hold one {what} for each of {self.num_envs} environments")
        try:
            array = np.asarray(values)
        except ValueError:
            raise wrong from None
        if array.shape != (self.num_envs,) or array.dtype.kind not in dtype_kinds:
            raise wrong
        return array


def failure(where: str, reason: object) -> str:
    """``reason`` is MuJoCo's, if it gave one."""
    verb = "failed" if reason and "unstable" not in str(reason) else "diverged"
    return f"the simulation {verb} in {where}" + f" (MuJoCo: {reason})" * bool(reason)


def _by_environment(obs: Observations, ended: NDArray[np.bool_]) -> Any:
    """Gymnasium indexes final observations by environment first, even where they are dicts."""
    if not isinstance(obs, dict):
        return obs
    each = np.full(len(ended), None)
    for env in np.flatnonzero(ended):
        each[env] = {key: array[env] for key, array in obs.items()}
    return each
