"""One task as a plain Gymnasium environment: ``gymnasium.make("handiwork/push-v3")``."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError
from handiwork.sim.factory import make
from handiwork.sim.pool import INFO_KEYS, Floats
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS


class TaskEnv(gymnasium.Env[Floats, ArrayLike]):
    """Each reset draws one of the task's goals; ``options={"goal": i}`` picks one."""

    def __init__(
        self,
        task: str,
        goal_seed: int = OFFICIAL_GOAL_SEED,
        num_goals: int = OFFICIAL_GOALS,
        sim: str = "native",
        reward_version: str = "v2",
        render_mode: str | None = None,
    ) -> None:
        # Libraries ask for rgb_array by habit, and try again without it on a TypeError.
        if render_mode is not None:
            raise TypeError(f"handiwork/{task} draws no pictures; leave render_mode out")
        self._pool = make(
            task, goal_seed=goal_seed, num_goals=num_goals, sim=sim, reward_version=reward_version
        )
        self.observation_space = self._pool.single_observation_space
        self.action_space = self._pool.single_action_space
        self._running = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        if unknown := (options or {}).keys() - {"goal"}:
            raise InputError(f"unknown reset option {unknown.pop()!r}; use goal")
        goal = (options or {}).get("goal", self.np_random.integers(self._pool.num_goals))
        obs, info = self._pool.reset(options={"goals": [goal]})
        self._running = True
        return obs[0], info

    def step(self, action: ArrayLike) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise InputError("call reset() before step(), and after an episode's 500th step")
        obs, rewards, _, truncated, info = self._pool.step(np.asarray(action)[None])
        self._running = not truncated[0]
        outcomes = {key: float(info[key][0]) for key in INFO_KEYS}
        return info.get("final_obs", obs)[0], float(rewards[0]), False, not self._running, outcomes

    def close(self) -> None:
        self._pool.close()
