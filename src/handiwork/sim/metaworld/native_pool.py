"""The native pool: a row for each environment, which can be copied, and stepped on threads."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import HandiworkError, InputError, check_choice, check_integer
from handiwork.files import Arrays
from handiwork.sim import variation
from handiwork.sim.abilities import Rollouts
from handiwork.sim.actions import Actions, as_actions
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.arm_pool import SUCCESS, ArmPool
from handiwork.sim.metaworld.engine import OUTCOME_SIZE
from handiwork.sim.metaworld.loading import prepare
from handiwork.sim.metaworld.steppers import Steppers
from handiwork.sim.pool import Floats, Ints, failure
from handiwork.sim.snapshots import Snapshot, Stored, as_snapshot
from handiwork.sim.spec import PHYSICS, PoolSpec, View
from handiwork.sim.suites import GOAL
from handiwork.sim.variation import NEUTRAL, SIZE

MAX_ROLLOUT_STEPS = 2_000_000  # at about 400 bytes each
MAX_SEQUENCES = 200_000


class NativePool(ArmPool):
    def __init__(
        self, spec: PoolSpec, seed: int | None, view: View, threads: int, progress: bool = False
    ) -> None:
        super().__init__(spec, seed, view, threads)
        self._scenes, rewards = prepare(spec, list(self._sources.values()), threads, progress)
        self._steppers = Steppers(self._scenes, rewards, threads)
        self._row_sizes = [scene.start_rows.shape[1] for scene in self._scenes]
        row_size = max(self._row_sizes)
        self._start_rows = np.zeros((len(self.tasks), spec.num_goals, row_size))
        self._start_observations = np.zeros((len(self.tasks), spec.num_goals, self._obs.shape[1]))
        for index, scene in enumerate(self._scenes):
            first = scene.start_observations
            self._start_rows[index, :, : self._row_sizes[index]] = scene.start_rows
            self._start_observations[index, :, : first.shape[1]] = first
        # A step reads one set of rows and writes the other, so a failed step changes nothing.
        self._rows, self._next_rows = np.zeros((2, self.num_envs, row_size))
        self._actions = np.zeros((self.num_envs, 1, self.sizes[1]), np.float32)
        self._next_obs = np.zeros_like(self._obs)
        self._outcomes = np.zeros((self.num_envs, OUTCOME_SIZE))
        self._unstable = np.zeros(self.num_envs, bool)  # fast physics diverged in the last step
        self._jobs = [
            self._steppers.job(
                task_ids=self._task_ids,
                steps=self._steps,
                drawn=self._draws.values,
                actions=self._actions,
                rows=before,
                next_rows=after,
                observations=self._next_obs,
                outcomes=self._outcomes,
                paused=self.paused,
                diverged=self._unstable,
            )
            for before, after in ((self._rows, self._next_rows), (self._next_rows, self._rows))
        ]

    def rollout(self, actions: ArrayLike, start: int | Stored = 0) -> Rollouts:
        """Play each of many action sequences from one state, and leave the pool as it is.

        Args:
            actions: Shape (sequences, steps, action size). No sequence ends early.
            start: An environment's index, or a snapshot of one.
        """
        self._check_open()
        saved = self.snapshot(int(start)) if isinstance(start, Integral) else as_snapshot(start)  # type: ignore[arg-type]
        task_id, plans = self._task_of(saved), _checked_plans(actions, self.sizes[1])
        count, horizon, _ = plans.shape
        each = {name: np.repeat(array, count, axis=0) for name, array in saved.arrays.items()}
        varied, drawn = "drawn" in each, each.get("drawn", np.tile(NEUTRAL, (count, 1)))
        arrays = {
            "task_ids": np.full(count, task_id, np.int64),
            "steps": each["steps"],
            "drawn": drawn,
            "actions": variation.delayed(each["pending"], drawn, plans) if varied else plans,
            "rows": each["rows"],
            "next_rows": each["rows"],
            "observations": np.empty((count, horizon, self._obs.shape[1])),
            "outcomes": np.empty((count, horizon, OUTCOME_SIZE)),
            "paused": np.zeros(count, bool),
            "diverged": np.zeros(count, bool),
        }
        if fault := self._steppers.run(self._steppers.job(**arrays), varied, self._fast):
            where = f"sequence {fault.env}, at its action {fault.step}"
            raise HandiworkError(failure(where, fault.reason))
        if arrays["diverged"].any():
            raise HandiworkError(
                failure(f"sequence {arrays['diverged'].argmax()}, on fast physics", None)
            )
        obs, outcomes = arrays["observations"], arrays["outcomes"]
        rewards = self._rewards(outcomes)
        if self._view.reward:
            before = np.hstack([each["observations"][:, None], obs[:, :-1]])
            steps = np.concatenate(before), np.concatenate(plans), np.full(rewards.size, task_id)
            rewards = np.reshape(self._learned_rewards(*steps), rewards.shape)  # type: ignore[arg-type]
        if drawn[0, variation.NOISE]:
            obs = variation.with_noise(obs, drawn[0], each["steps"][0] + 1 + np.arange(horizon))
        if self.hides_goal:
            obs[..., GOAL] = 0.0
        return Rollouts(obs, rewards, outcomes[..., SUCCESS] > 0)

    def use_physics(self, physics: str) -> None:
        self.settings = replace(self.settings, physics=check_choice("physics", physics, PHYSICS))
        self._arguments = self.settings, *self._arguments[1:]

    def rows(self) -> Floats:
        return self._rows.copy()

    def enter(self, env: int, task: str, step: int, state: Arrays) -> Floats:
        envs, row, obs = self._check_entry(env, step), state["rows"], state["observations"]
        if "drawn" in state:  # the pool will add the same noise again
            obs = 2 * obs - variation.with_noise(obs, state["drawn"], np.array(step))
        task_id = self._fitting(task, row.size)
        shown = obs.copy()
        shown[GOAL] = row[rows.TARGET :][:3]  # the recording may have hidden it
        self._task_ids[envs] = task_id
        self._put(envs, state | {"steps": step, "observations": shown})
        return self.observations()

    def get_states(self, envs: Ints) -> Floats:
        parts = [self._goals[envs, None], self._obs[envs], self._rows[envs]]
        if self._draws.active:
            pending = self._draws.pending.reshape(self.num_envs, -1)
            parts += self._draws.values[envs], pending[envs]
        return np.hstack(parts)

    def set_states(self, envs: Ints, states: Floats, steps: int) -> Floats:
        edges = np.cumsum([1, self._obs.shape[1], self._rows.shape[1], len(NEUTRAL)])
        goals, obs, row, drawn, pending = np.hsplit(states, edges)
        # Never step 0, at which the engine notes where the object starts.
        step = max(self.settings.max_episode_steps - steps, 1)
        fields = {"goals": goals[:, 0], "steps": step, "rows": row, "observations": obs}
        if drawn.size:
            fields |= {"drawn": drawn, "pending": pending.reshape(len(envs), -1, self.sizes[1])}
        self._put(envs, fields)
        return self.observations()

    def close_extras(self, **kwargs: Any) -> None:
        super().close_extras()
        self._steppers.close()

    def snapshot_env(self, env: int) -> Snapshot:
        env = check_integer("env", env, 0, self.num_envs - 1)
        task_id, spec = self._task_ids[env], self.settings
        arrays = {name: array[env : env + 1].copy() for name, array in self._state().items()}
        del arrays["task_ids"], arrays["next_task_ids"]
        arrays["rows"] = arrays["rows"][:, : self._row_sizes[task_id]]
        return Snapshot(replace(spec, suite=spec.suite.only(self.tasks[task_id])), arrays, None)

    def restore_env(self, saved: Snapshot, envs: ArrayLike | None) -> None:
        task_id, state = self._task_of(saved), dict(saved.arrays)
        on_task = self._task_ids == task_id
        chosen = np.flatnonzero(on_task) if envs is None else self._check_envs(envs)
        if not on_task[chosen].all():
            other = self._describe(chosen[on_task[chosen].argmin()])
            raise InputError(f"the snapshot is of {self.tasks[task_id]}, unlike {other}")
        if not self._started:
            self.reset()
        if saved.spec.goal_source != self.settings.goal_source or state["goals"] >= self.num_goals:
            state["goals"] = np.array([-1])
        self._put(chosen, state)

    def _task_of(self, saved: Snapshot) -> int:
        if saved.random_state is not None:
            raise InputError("the snapshot is of a whole pool; take one with snapshot(env)")
        saved.check_physics(self.settings)
        saved.spec.suite.arm.check_same(self.settings.suite.arm, "the snapshot was taken")
        task_id = self._fitting(saved.spec.suite.tasks[0], np.size(saved.arrays.get("rows", ())))
        shapes = {name: (1, *shape[1:]) for name, shape in self._shapes(saved.arrays).items()}
        del shapes["task_ids"], shapes["next_task_ids"]
        saved.check_shapes(shapes | {"rows": (1, self._row_sizes[task_id])})
        return task_id

    def _fitting(self, task: str, row_size: int) -> int:
        if task not in self.tasks:
            raise InputError(f"this pool has no {task}, only {', '.join(self.tasks)}")
        if row_size != (size := self._row_sizes[task_id := self.tasks.index(task)]):
            raise InputError(f"a row of {task} has {size} values, not {row_size}")
        return task_id

    def _put(self, envs: Ints, states: dict[str, Any]) -> None:
        """Set environments to states of their tasks, whose fields are named as in `_state`."""
        self._goals[envs], self._steps[envs] = states["goals"], states["steps"]
        self._rows[envs, : states["rows"].shape[-1]] = states["rows"]
        self._obs[envs], self.paused[envs] = states["observations"], False
        self._ended[envs] = False
        self._draws.active |= "drawn" in states
        if self._draws.active:
            self._draws.values[envs] = states.get("drawn", NEUTRAL)
            self._draws.pending[envs] = states.get("pending", 0.0)

    def _start(self, envs: Ints) -> Floats:
        which = self._task_ids[envs], self._goals[envs]
        self._rows[envs] = self._start_rows[which]
        obs = self._start_observations[which]
        if self._draws.active:
            for env, own in zip(envs, obs, strict=True):
                scene = self._scenes[self._task_ids[env]]
                scene.rest_resized(self._rows[env], own, self._draws.values[env, SIZE])
        return obs

    def _rows_of(self, envs: Ints) -> Floats:
        return self._rows[envs]

    def _simulate(self, actions: Actions) -> tuple[Floats, Floats]:
        self._actions[:, 0], self._unstable[:] = actions, False
        if fault := self._steppers.run(self._jobs[0], self._draws.active, self._fast):
            raise self._diverged(fault.env, fault.reason)
        self._rows, self._next_rows = self._next_rows, self._rows
        self._jobs.reverse()
        return self._next_obs.copy(), self._outcomes

    def _endings(self, outcomes: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return super()._endings(outcomes)[0], self._unstable.copy()

    def _info(self, outcomes: Floats, mask: NDArray[np.bool_]) -> dict[str, Any]:
        info = super()._info(outcomes, mask)
        return info | {"diverged": self._unstable & mask, "_diverged": mask} if self._fast else info

    @property
    def _fast(self) -> bool:
        return self.settings.physics == "fast"

    def _begin_episodes(self, envs: Ints, goals: Ints | None, draws: Ints | None = None) -> None:
        self._unstable[envs] = False
        super()._begin_episodes(envs, goals, draws)

    def _state(self) -> Arrays:
        return super()._state() | {"rows": self._rows}


def _checked_plans(actions: ArrayLike, size: int) -> Actions:
    rule = f"actions must be numbers of shape (sequences, steps, {size})"
    if isinstance(actions, np.ndarray):  # before it is copied
        _check_amount(actions.shape)
    plans = as_actions(actions, rule)
    if plans.ndim != 3 or plans.shape[2] != size or not plans.size:
        raise InputError(f"{rule}, not {plans.shape}")
    _check_amount(plans.shape)
    if len(bad := np.argwhere(~np.isfinite(plans))):
        raise InputError("action {1} of sequence {0} holds NaN or infinity".format(*bad[0]))
    return plans


def _check_amount(shape: tuple[int, ...]) -> None:
    if len(shape) == 3 and (shape[0] > MAX_SEQUENCES or shape[0] * shape[1] > MAX_ROLLOUT_STEPS):
        raise InputError(
            f"a rollout has at most {MAX_SEQUENCES:,} sequences and {MAX_ROLLOUT_STEPS:,} steps in "
            f"all, not {shape[0]:,} of {shape[1]:,} each"
        )
