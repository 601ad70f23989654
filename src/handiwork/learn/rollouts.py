"""Collecting experience from a pool, and keeping count of how its episodes go."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.learn.inputs import Singles
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ACTION_SIZE

RECENT_EPISODES = 20


class Rollout(NamedTuple):
    """Arrays of shape (time, envs, ...)."""

    obs: Floats
    task_ids: Ints
    actions: Singles
    rewards: Floats
    next_obs: Floats  # where an episode ended, its true final observation
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


class Episode(NamedTuple):
    success: float
    total_reward: float
    length: float


class Collector:
    """Steps a pool, and remembers each task's last `RECENT_EPISODES` episodes."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.env_steps = 0
        self.recent: list[deque[Episode]] = [deque(maxlen=RECENT_EPISODES) for _ in pool.tasks]
        self._obs, _ = pool.reset()
        self._running = np.zeros((pool.num_envs, len(Episode._fields)))

    def collect(self, act: Callable[[Floats, Ints], Singles], steps: int) -> Rollout:
        """Take ``steps`` steps in every environment with ``act(obs, task_ids)``."""
        history = []
        for _ in range(steps):
            obs, task_ids = self._obs, self.pool.task_ids
            actions = act(obs, task_ids)
            self._obs, rewards, terminated, truncated, info = self.pool.step(actions)
            next_obs = info.get("final_obs", self._obs)
            history.append((obs, task_ids, actions, rewards, next_obs, terminated, truncated))
            self._running[:, 0] = np.maximum(self._running[:, 0], info["success"])
            self._running[:, 1] += rewards
            self._running[:, 2] += 1
            for env in np.flatnonzero(terminated | truncated):
                self.recent[task_ids[env]].append(Episode(*self._running[env].tolist()))
                self._running[env] = 0.0
        self.env_steps += steps * self.pool.num_envs
        return Rollout(*map(np.array, zip(*history, strict=True)))

    def warm_up(self, steps: int, rng: np.random.Generator) -> Floats:
        """Act at random for ``steps`` steps and return the observations (n, 39).

        Environments restart at different moments meanwhile. If ``steps`` is an episode's length,
        even a short rollout then holds every phase of an episode.
        """
        shape = (self.pool.num_envs, ACTION_SIZE)
        restart_at = rng.permutation(self.pool.num_envs) * steps // self.pool.num_envs
        seen = []
        for step in range(steps):
            self._obs, _ = self.pool.reset(options={"reset_mask": restart_at == step})
            self._running[restart_at == step] = 0.0
            seen.append(self.collect(lambda *_: rng.uniform(-1, 1, shape).astype("f4"), 1).obs[0])
        return np.concatenate(seen)

    def success_rates(self) -> Floats:
        """Each task's recent success rate; 0 until one of its episodes has ended."""
        return np.array([sum(e.success for e in last) / max(len(last), 1) for last in self.recent])
