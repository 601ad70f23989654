"""What every pool shares: goals, autoreset, checks on input, and snapshots."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import MAX_SEED, HandiworkError, InputError, check_integer
from handiwork.sim.suites import ACTION_SIZE, OBSERVATION_SIZE, Suite

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Actions = NDArray[np.float32]

UNIT_BOUNDS = np.repeat(np.array([[-1.0], [1.0]], np.float32), ACTION_SIZE, axis=1)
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


def scale_actions(outputs: Actions, bounds: Actions, squash: bool = False) -> Actions:
    """Bring a network's outputs within ±1, and from there to ``bounds`` (low and high)."""
    low, high = bounds
    unit = np.tanh(outputs) if squash else outputs
    return np.minimum(np.maximum((high + low) / 2 + (high - low) / 2 * unit, low), high)


def unit_actions(actions: Actions, bounds: Actions) -> Actions:
    """The inverse of `scale_actions`: actions brought within ±1."""
    low, high = bounds
    unit = (2 * actions - (high + low)) / np.where(high > low, high - low, 1.0)
    return np.clip(unit, -1.0, 1.0).astype(np.float32)


@dataclass(frozen=True)
class PoolSpec:
    """Everything that decides how a pool behaves. Equal specs can exchange snapshots."""

    suite: Suite
    sim: str
    envs_per_task: int
    goal_seed: int
    num_goals: int
    max_episode_steps: int
    reward_version: str


@dataclass(frozen=True)
class Snapshot:
    """A pool's whole state, detached from it."""

    spec: PoolSpec
    arrays: dict[str, NDArray[Any]]
    random_state: dict[str, Any]


class Pool(VectorEnv[Any, Any, Any], ABC):
    """A Gymnasium vector environment with same-step autoreset.

    Environment ``i`` is playing goal ``goals[i]`` of task ``tasks[task_ids[i]]``.
    """

    def __init__(
        self, spec: PoolSpec, seed: int | None, one_hot: bool, spaces: tuple[Box, Box] | None = None
    ) -> None:
        """``spaces`` are one environment's flat observations and actions; Meta-World's if None."""
        observations, actions = spaces or _metaworld_spaces()
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}
        self.tasks = spec.suite.tasks
        self.num_goals = spec.num_goals
        self.hides_goal = spec.suite.hides_goal
        self.num_envs = len(self.tasks) * spec.envs_per_task
        self.settings = spec
        self._one_hot = np.eye(len(self.tasks)) if one_hot else None
        extra = (0, len(self.tasks) if one_hot else 0)
        low, high = (
            np.pad(observations.low, extra),
            np.pad(observations.high, extra, constant_values=1),
        )
        self.single_observation_space = Box(low, high, dtype=np.float64)
        self.single_action_space = actions
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.action_space.seed(seed)
        self.sizes = len(low), actions.low.size  # of an observation and of an action
        self.action_bounds = np.array([actions.low, actions.high], np.float32)
        super().reset(seed=seed)

        self._task_ids = np.repeat(np.arange(len(self.tasks)), spec.envs_per_task)
        self._next_task_ids = self._task_ids.copy()
        self._goals = np.full(self.num_envs, -1)
        self._steps = np.zeros(self.num_envs, np.int64)
        self._obs = np.zeros((self.num_envs, *observations.shape))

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
        """Each environment's goal index in the episode under way."""
        return self._goals.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start new episodes.

        ``options["goals"]`` gives each environment's goal index for this episode, and
        ``options["reset_mask"]`` picks the environments to reset.
        """
        self._check_open()
        options = options or {}
        if unknown := options.keys() - {"goals", "reset_mask"}:
            raise InputError(f"unknown reset option {unknown.pop()!r}; use goals or reset_mask")
        envs = np.arange(self.num_envs)
        if options.get("reset_mask") is not None:
            self._check_started("a reset_mask")
            envs = envs[self._per_env("reset_mask", options["reset_mask"], "b", "boolean")]
        goals = None if options.get("goals") is None else self._check_goals(options["goals"])[envs]
        if seed is not None:
            super().reset(seed=check_integer("seed", seed, 0, MAX_SEED))
        self._begin_episodes(envs, goals)
        return self._observations(), {}

    def step(
        self, actions: ArrayLike
    ) -> tuple[Floats, Floats, NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]:
        """Advance every environment. ``info`` describes this step even where an episode ended."""
        self._check_open()
        self._check_started("step()")
        self._obs, outcomes = self._advance(self._check_actions(actions))
        self._steps += 1
        terminated, truncated = self._endings(outcomes)
        truncated |= self._steps >= self.settings.max_episode_steps
        info = self._info(outcomes, np.ones(self.num_envs, bool))
        if (ended := terminated | truncated).any():
            info["final_obs"] = self._observations()
            info["final_info"] = self._info(outcomes, ended.copy())
            info["_final_obs"] = info["_final_info"] = ended
            self._begin_episodes(np.flatnonzero(ended), None)
        return self._observations(), outcomes[:, 0].copy(), terminated, truncated, info

    def snapshot(self) -> Snapshot:
        """Copy the pool's state, its random stream included."""
        self._check_open()
        self._check_started("snapshot()")
        arrays = {name: array.copy() for name, array in self._state().items()}
        return Snapshot(self.settings, arrays, dict(self.np_random.bit_generator.state))

    def restore(self, saved: Snapshot) -> Floats:
        """Go back to a snapshot of this pool or of one made alike, and return the observations."""
        self._check_open()
        if not isinstance(saved, Snapshot):
            raise InputError(f"restore() takes what snapshot() gave, not {type(saved).__name__}")
        for field, ours in vars(self.settings).items():
            if (theirs := getattr(saved.spec, field)) != ours:
                if field == "suite":
                    field, theirs, ours = "suite or split", theirs.name, ours.name
                raise InputError(f"the snapshot has another {field}: {theirs}, against {ours} here")
        for name, array in self._state().items():
            array[:] = saved.arrays[name]
        self.np_random.bit_generator.state = copy.deepcopy(saved.random_state)
        self._after_restore()
        return self._observations()

    def assign_tasks(self, task_ids: Ints) -> None:
        """For learners: move each environment to the given task when its next episode begins."""
        self._next_task_ids[:] = task_ids

    def pause(self, mask: NDArray[np.bool_]) -> None:
        """For scoring: these environments' results are not needed until their next episodes."""

    def rows(self) -> Floats | None:
        """Each environment's whole state, where the simulator keeps that in a row of numbers."""
        return None

    def enter(self, env: int, task: str, goal: int, step: int, row: Floats, obs: Floats) -> Floats:
        """Put one environment in the middle of an episode, and return all observations."""
        raise InputError(f"only a native pool can enter an episode, not a {self.settings.sim} one")

    def bookmarks(self, envs: Ints) -> Floats:
        """For learners, where there are `rows`: a vector for the moment that each is in."""
        raise NotImplementedError

    def return_to(self, envs: Ints, bookmarks: Floats, steps: int) -> Floats:
        """Go on from bookmarks of the same tasks for ``steps`` at most; return all observations."""
        raise NotImplementedError

    @abstractmethod
    def _start(self, envs: Ints) -> Floats:
        """Put ``envs`` at the start of their current task and goal; return their observations."""

    @abstractmethod
    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        """Step all environments; return observations, and outcomes that begin with the reward."""

    def _endings(self, outcomes: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which environments terminated, and which truncated themselves. Meta-World's never do."""
        return np.zeros(self.num_envs, bool), np.zeros(self.num_envs, bool)

    def _info(self, outcomes: Floats, mask: NDArray[np.bool_]) -> dict[str, Any]:
        """Values by key, each with the ``_key`` mask that Gymnasium's wrappers look for."""
        info: dict[str, Any] = dict(zip(INFO_KEYS, outcomes.T.copy(), strict=True))
        return info | dict.fromkeys(_MASK_KEYS, mask)

    def _state(self) -> dict[str, NDArray[Any]]:
        """The live arrays that a snapshot must hold."""
        return {
            "task_ids": self._task_ids,
            "next_task_ids": self._next_task_ids,
            "goals": self._goals,
            "steps": self._steps,
            "observations": self._obs,
        }

    def _after_restore(self) -> None:
        """Bring anything that lives outside `_state` back in line with it."""

    def _diverged(self, env: int) -> HandiworkError:
        return HandiworkError(
            f"the simulation diverged in {self._describe(env)}, goal {self._goals[env]}, at step "
            f"{self._steps[env] + 1}; reset or restore the pool"
        )

    def _describe(self, env: int) -> str:
        return f"environment {env} ({self.tasks[self._task_ids[env]]})"

    def _begin_episodes(self, envs: Ints, goals: Ints | None) -> None:
        if goals is None:
            goals = self.np_random.integers(self.num_goals, size=len(envs))
        self._task_ids[envs] = self._next_task_ids[envs]
        self._goals[envs] = goals
        self._steps[envs] = 0
        self._obs[envs] = self._start(envs)

    def _observations(self) -> Floats:
        obs = self._obs.copy()
        if self.hides_goal:
            obs[:, -3:] = 0.0
        return obs if self._one_hot is None else np.hstack([obs, self._one_hot[self._task_ids]])

    def _check_open(self) -> None:
        if self.closed:
            raise InputError("this pool is closed; make a new one")

    def _check_started(self, use: str) -> None:
        if self._goals[0] < 0:
            raise InputError(f"call reset() before {use}")

    def _check_actions(self, actions: ArrayLike) -> Actions:
        wanted = (self.num_envs, self.action_bounds.shape[1])
        rule = f"actions for {self.settings.suite.name} must be numbers of shape {wanted}"
        try:
            with np.errstate(over="ignore"):
                array = np.ascontiguousarray(actions, np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"{rule}, a row for each environment: {error}") from None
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

    def _per_env(self, name: str, values: Any, dtype_kinds: str, what: str) -> NDArray[Any]:
        wrong = InputError(f"{name} must hold one {what} for each of {self.num_envs} environments")
        try:
            array = np.asarray(values)
        except ValueError:
            raise wrong from None
        if array.shape != (self.num_envs,) or array.dtype.kind not in dtype_kinds:
            raise wrong
        return array


def _metaworld_spaces() -> tuple[Box, Box]:
    # Hand and gripper have the stock bounds. Goals get none: the stock ones exclude real goals.
    low = [-0.525, 0.348, -0.0525, -1.0] + [-np.inf] * 14
    high = [0.525, 1.025, 0.7, 1.0] + [np.inf] * 14
    bounds = np.array(low * 2 + [-np.inf] * 3), np.array(high * 2 + [np.inf] * 3)
    return Box(*bounds, (OBSERVATION_SIZE,), np.float64), Box(-1.0, 1.0, (ACTION_SIZE,), np.float32)
