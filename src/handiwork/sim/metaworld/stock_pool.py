"""The pool interface over the ``metaworld`` package's own environments, stepped in turn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.stock import StockEnv, new_env, start_episode
from handiwork.sim.pool import INFO_KEYS, Actions, Floats, Ints, Pool, PoolSpec
from handiwork.sim.suites import ACTION_SIZE


class StockPool(Pool):
    """A snapshot holds each episode's actions, and restoring plays them again.

    That is exact without knowing which attributes a stock task keeps its state in.
    """

    def __init__(self, spec: PoolSpec, seed: int | None, one_hot: bool) -> None:
        super().__init__(spec, seed, one_hot)
        self._vectors = goal_vectors(spec)
        self._envs: dict[int, tuple[str, StockEnv]] = {}
        self._played = np.zeros((self.num_envs, spec.max_episode_steps, ACTION_SIZE), np.float32)

    def render(self) -> None:
        """Draw the first environment in a window."""
        self._envs[0][1].mujoco_renderer.render("human")

    def close_extras(self, **kwargs: Any) -> None:
        for _, env in self._envs.values():
            env.close()
        self._envs.clear()

    def _start(self, envs: Ints) -> Floats:
        obs = np.empty_like(self._obs[envs])
        for row, index in enumerate(envs.tolist()):
            task = self.tasks[self._task_ids[index]]
            if index not in self._envs or self._envs[index][0] != task:
                self._envs[index] = task, new_env(task, self.settings.reward_version)
            obs[row] = start_episode(self._envs[index][1], self._vectors[task][self._goals[index]])
        return obs

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        obs = np.empty_like(self._obs)
        outcomes = np.empty((self.num_envs, len(INFO_KEYS)))
        for index, action in enumerate(actions):
            env = self._envs[index][1]
            time_before = env.data.time
            obs[index], _, _, _, info = env.step(action)
            # MuJoCo meets an unstable state by resetting its data, clock included.
            if not env.data.time > time_before:
                self._after_restore()
                raise self._diverged(index)
            outcomes[index] = [info[key] for key in INFO_KEYS]
        self._played[np.arange(self.num_envs), self._steps] = actions
        return obs, outcomes

    def _state(self) -> dict[str, NDArray[Any]]:
        return super()._state() | {"played": self._played}

    def _after_restore(self) -> None:
        self._start(np.arange(self.num_envs))
        for index, (_, env) in self._envs.items():
            for action in self._played[index, : self._steps[index]]:
                env.step(action)
