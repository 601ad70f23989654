"""Collecting experience from a pool, and keeping count of how its episodes go."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from handiwork.cluster import Cluster
from handiwork.files import Tree
from handiwork.learn.footholds import Footholds
from handiwork.learn.inputs import Singles
from handiwork.learn.rewards import REWARDS
from handiwork.sim.actions import scale_actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.snapshots import Snapshot
from handiwork.sim.suites import EPISODE_STEPS

RECENT_EPISODES = 20
MAX_ROLLOUT = 4_000_000  # steps, at about 2 kB each

Act = Callable[[Floats, Ints], Singles]  # observations and task indices to actions, scaled to ±1


class Rollout(NamedTuple):
    """Arrays of shape (time, envs, ...)."""

    obs: Floats
    task_ids: Ints
    actions: Singles
    rewards: Floats
    next_obs: Floats  # where an episode ended, its true final observation
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]

    def since(self, step: int) -> "Rollout":
        return Rollout._make(array[step:].copy() for array in self)


def joined(rollouts: Sequence[Rollout]) -> Rollout:
    return Rollout._make(map(np.concatenate, zip(*rollouts, strict=True)))


class Episode(NamedTuple):
    success: float
    total_reward: float
    length: float
    steps_to_success: float = 0.0  # or 0


class _Held(NamedTuple):
    """What came of holding an action: a `Rollout`'s last fields, and whom the pool restarted."""

    rewards: Floats
    next_obs: Floats
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    restarted: NDArray[np.bool_]


class Starts(Protocol):
    def enter(self, beginning: NDArray[np.bool_]) -> tuple[Floats, NDArray[np.bool_]]:
        """Move some of the new episodes elsewhere. Return all observations, and who moved."""


class Collector:
    """Steps a pool, and remembers each task's last `RECENT_EPISODES` episodes."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.env_steps = 0
        self.recent: list[deque[Episode]] = [deque(maxlen=RECENT_EPISODES) for _ in pool.tasks]
        self.cluster: Cluster | None = None  # for a learner that can collect there
        # A learner may set these.
        self.action_repeat = 1  # steps for each decision
        self.reward = "dense"  # one of `REWARDS`
        self.steps_after_success: int | None = None  # then an episode is cut off
        self.retry_chance = 0.0  # that a failed episode's goal is played again
        self.keeps_goals = False  # every episode's is, until `restart` gives another
        self.footholds: Footholds | None = None
        self.starts: Starts | None = None  # where there are no footholds
        pool.hide_frames()
        self._obs: Floats = pool.reset()[0]
        # The steps from the first success on, the total reward and the length.
        self._running = np.zeros((pool.num_envs, 3))
        self._from_foothold = np.zeros(pool.num_envs, bool)  # such episodes are not counted

    @property
    def obs(self) -> Floats:
        """What the next actions will be chosen from."""
        return self._obs

    def restart(self, envs: NDArray[np.bool_], goals: Ints) -> None:
        """Drop the episodes under way in ``envs``, and start these goals there."""
        self._obs, _ = self.pool.reset(options={"reset_mask": envs, "goals": goals})
        self._running[envs] = 0.0

    def collect(self, act: Act, decisions: int, squash: bool = False) -> Rollout:
        """Act that many times in every environment. The rollout holds what ``act`` returned."""
        history = []
        for _ in range(decisions):
            obs, task_ids, goals = self._obs, self.pool.task_ids, self.pool.goals
            actions = act(obs, task_ids)
            held = self._hold(scale_actions(actions, self.pool.action_bounds, squash))
            history.append((obs, task_ids, actions, *held[:-1]))
            if (ended := held.terminated | held.truncated).any():
                self._end_episodes(ended, held.restarted, task_ids, goals)
        self.env_steps += decisions * self.action_repeat * self.pool.num_envs
        return Rollout(*map(np.array, zip(*history, strict=True)))

    def _hold(self, actions: Singles) -> _Held:
        """Repeat an action. What an environment does after its episode has ended does not count."""
        unsolved, next_obs = self._running[:, 0] == 0, self._obs.copy()
        paid = np.zeros(len(actions))
        terminated, truncated = np.zeros((2, len(actions)), bool)
        for _ in range(self.action_repeat):
            going = ~(terminated | truncated)
            self._obs, rewards, ends, timeouts, info = self.pool.step(actions)
            next_obs[going] = np.asarray(info.get("final_obs", self._obs))[going]
            successes = going & (info.get("success", 0.0) > 0)
            solved = (self._running[:, 0] > 0) | successes
            self._running[:, 0] += going & solved
            self._running[:, 1] += going * rewards
            self._running[:, 2] += going
            paid += going * REWARDS[self.reward](rewards, successes)
            terminated |= going & ends
            truncated |= going & timeouts
            if self.reward == "success":
                terminated |= solved
            elif self.steps_after_success is not None:
                truncated |= self._running[:, 0] > self.steps_after_success
        if self.footholds:
            envs = np.flatnonzero(unsolved & ~(terminated | truncated))
            self.footholds.note(envs, rewards, successes)
        return _Held(paid, next_obs, terminated, truncated, ends | timeouts)

    def _end_episodes(
        self, ended: NDArray[np.bool_], restarted: NDArray[np.bool_], task_ids: Ints, goals: Ints
    ) -> None:
        solved = self._running[:, 0] > 0
        if (cut := ended & ~restarted).any():
            self._obs, _ = self.pool.reset(options={"reset_mask": cut})
        if self.retry_chance and self.pool.reports_success:
            self._retry(ended & ~solved & (self.pool.task_ids == task_ids), goals)
        for env in np.flatnonzero(ended & ~self._from_foothold):
            since, total, length = self._running[env].tolist()
            episode = Episode(float(since > 0), total, length, (since > 0) * (length - since + 1))
            self.recent[task_ids[env]].append(episode)
        if self.keeps_goals:
            self.restart(ended, goals)
        self._running[ended], self._from_foothold[ended] = 0.0, False
        if starts := self.footholds or self.starts:
            self._obs, moved = starts.enter(ended)
            self._from_foothold |= moved

    def _retry(self, failed: NDArray[np.bool_], goals: Ints) -> None:
        own = (goals >= 0) & (goals < self.pool.num_goals)  # a demonstration's may not be
        again = failed & own & (self.pool.np_random.random(len(goals)) < self.retry_chance)
        if again.any():
            self._obs, _ = self.pool.reset(options={"reset_mask": again, "goals": goals * own})

    def warm_up(self, rng: np.random.Generator) -> Rollout:
        """Act at random for as long as an episode lasts, but at most 500 steps or `MAX_ROLLOUT`.

        Environments restart at different moments meanwhile, so that even a short rollout then
        holds every phase of an episode.
        """
        pool = self.pool
        steps = min(pool.settings.max_episode_steps, EPISODE_STEPS, MAX_ROLLOUT // pool.num_envs)
        shape = (pool.num_envs, pool.action_bounds.shape[1])
        restart_at = rng.permutation(pool.num_envs) * steps // pool.num_envs
        parts = []
        for step in range(steps):
            self._obs, _ = pool.reset(options={"reset_mask": restart_at == step})
            self._running[restart_at == step] = 0.0
            parts.append(self.collect(lambda *_: rng.uniform(-1, 1, shape).astype("f4"), 1))
            parts[-1].truncated[0] |= restart_at == step + 1
        return joined(parts)

    @property
    def ends_at_success(self) -> bool:
        """Whether success ends episodes, so that a faster policy can have a lower return."""
        limit = self.pool.settings.max_episode_steps
        if self.reward == "success" or self.steps_after_success in range(limit):
            return True
        return any(e.steps_to_success == e.length < limit for last in self.recent for e in last)

    def success_rates(self) -> Floats:
        """Each task's recent success rate; 0 until one of its episodes has ended."""
        return np.array([sum(e.success for e in last) / max(len(last), 1) for last in self.recent])

    def state(self) -> Tree:
        snapshot = self.pool.snapshot()
        return {
            "env_steps": self.env_steps,
            "recent": [list(map(list, episodes)) for episodes in self.recent],
            "running": self._running,
            "from_foothold": self._from_foothold,
            "pool": snapshot.arrays,
            "pool_random": snapshot.random_state,
        }

    def restore(self, state: Tree) -> None:
        self.env_steps = state["env_steps"]
        for episodes, saved in zip(self.recent, state["recent"], strict=True):
            episodes.clear()
            episodes.extend(Episode(*episode) for episode in saved)
        self._running[:] = state["running"]
        self._from_foothold[:] = state.get("from_foothold", False)  # format 1 has none
        snapshot = Snapshot(self.pool.settings, state["pool"], state["pool_random"])
        self._obs = self.pool.restore(snapshot)
