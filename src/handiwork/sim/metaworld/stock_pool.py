"""The pool interface over the ``metaworld`` package's own environments, stepped in turn."""

import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from handiwork.errors import HandiworkError
from handiwork.files import Arrays
from handiwork.sim.actions import Actions
from handiwork.sim.faults import PhysicsError, checked_physics
from handiwork.sim.metaworld import rows, varying
from handiwork.sim.metaworld.arm_pool import ArmPool
from handiwork.sim.metaworld.scenes import load_scene
from handiwork.sim.metaworld.stock import (
    StockEnv,
    new_env,
    resume_from,
    row_of,
    start_episode,
    step,
    with_extras,
)
from handiwork.sim.pool import INFO_KEYS, Floats, Ints
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.variation import NEUTRAL, SIZE


class _Slot(NamedTuple):
    task: str
    env: StockEnv
    patches: list[varying.Patch]


class StockPool(ArmPool):
    """A snapshot holds each episode's actions, and restoring plays them again.

    That is exact without knowing which attributes a stock task keeps its state in.
    """

    def __init__(self, spec: PoolSpec, seed: int | None, view: View, threads: int) -> None:
        super().__init__(spec, seed, view, threads)
        self._envs: dict[int, _Slot] = {}
        self._played = np.zeros((self.num_envs, spec.max_episode_steps, self.sizes[1]), np.float32)
        self._scenes = {
            task: load_scene(self._sources[task], self._vectors[task][:1])
            for task in (self.tasks if spec.vary else ())
        }

    def close_extras(self, **kwargs: Any) -> None:
        super().close_extras()
        for slot in self._envs.values():
            slot.env.close()
        self._envs.clear()

    def _start(self, envs: Ints) -> Floats:
        obs, spec = np.zeros_like(self._obs[envs]), self.settings
        models: dict[str, Any] = {}
        for own, index in zip(obs, envs.tolist(), strict=True):
            task = self.tasks[self._task_ids[index]]
            if index not in self._envs or self._envs[index].task != task:
                env = new_env(self._sources[task], spec.reward_version, models.get(task))
                if task not in models and spec.envs_per_task > 1:
                    models[task] = copy.copy(env.model)
                self._envs[index] = _Slot(task, env, varying.patches(env.model) * bool(spec.vary))
            (_, env, patches), drawn = self._envs[index], self._draws.values[index]
            varying.apply(env.model, patches, NEUTRAL)
            first = start_episode(env, self._vectors[task][self._goals[index]])
            first = with_extras(env, first, self._sources[task].extras)
            own[: len(first)] = first
            varying.apply(env.model, patches, drawn)
            if drawn[SIZE] != 1.0 and self._scenes[task].lifts:
                row = row_of(env)
                self._scenes[task].rest_resized(row, own, drawn[SIZE])
                resume_from(env, row)
        return obs

    def _rows_of(self, envs: Ints) -> Floats:
        found = [row_of(self._envs[index].env) for index in envs.tolist()]
        padded = np.zeros((len(found), max(map(len, found), default=rows.PHYSICS)))
        for own, row in zip(padded, found, strict=True):
            own[: len(row)] = row
        return padded

    def _simulate(self, actions: Actions) -> tuple[Floats, Floats]:
        obs, outcomes = self._obs.copy(), np.zeros((self.num_envs, len(INFO_KEYS)))
        for index in np.flatnonzero(~self.paused).tolist():
            task, env, _ = self._envs[index]
            try:
                with checked_physics():
                    seen, info = step(env, actions[index], self._sources[task].extras)
            except HandiworkError as error:  # MuJoCo's, or from a user's reward
                mujoco.mj_resetData(env.model, env.data)
                self._after_restore()
                if isinstance(error, PhysicsError):
                    raise self._diverged(index, error) from None
                raise
            obs[index, : len(seen)] = seen
            outcomes[index] = [info[key] for key in INFO_KEYS]
        self._played[np.arange(self.num_envs), self._steps] = actions
        return obs, outcomes

    def _state(self) -> Arrays:
        return super()._state() | {"played": self._played}

    def _after_restore(self) -> None:
        self._start(np.arange(self.num_envs))
        for index, slot in self._envs.items():
            for action in self._played[index, : self._steps[index]]:
                step(slot.env, action, self._sources[slot.task].extras)
