"""Demonstrations as n-step transitions, for learning from their rewards."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from handiwork.data import sources
from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError
from handiwork.learn.collector import Rollout
from handiwork.learn.replay import Transitions, n_step_transitions
from handiwork.learn.wrappers import NEED_SUCCESS, REWARDS
from handiwork.sim.actions import unit_actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import GOAL


def rewarded_episodes(demos: str, pool: Pool, reward: str) -> list[Demonstration]:
    """All of them, the failed ones too. Refuse data in which a task never has that reward."""
    episodes = sources.to_learn_from(demos, pool, keep_failed=True)
    if reward in NEED_SUCCESS and any(episode.successes is None for episode in episodes):
        raise InputError(f"{demos} does not say which steps succeed, so reward must be dense")
    for task in pool.tasks:
        own = (
            e.successes if reward == "success" else e.rewards for e in episodes if e.task == task
        )
        if not any(np.any(values) for values in own):
            lack = "no success" if reward == "success" else "no rewards, or only zeros,"
            raise InputError(
                f"{demos} has {lack} for {task}, so there is no value to learn. Store the rewards "
                "with the episodes, or imitate them with bc or hype, which need none"
            )
    return episodes


def marks_success(demos: str) -> bool:
    """Whether its episodes say which steps succeed. A fault in it is left to whoever reads all."""
    with suppress(InputError):
        return next(sources.read(demos)).successes is not None
    return False


class StoredTransitions:
    def __init__(
        self, episodes: Sequence[Demonstration], pool: Pool, reward: str, n: int, gamma: float
    ) -> None:
        by_task = [
            [_transitions(e, pool, reward, n, gamma) for e in episodes if e.task == task]
            for task in pool.tasks
        ]
        self._sizes = np.array([sum(len(part.rewards) for part in own) for own in by_task])
        self._starts = np.cumsum(self._sizes) - self._sizes
        parts = (part for own in by_task for part in own)
        self._all = Transitions._make(map(np.concatenate, zip(*parts, strict=True)))

    def reward_sizes(self) -> Floats:
        """The root mean square of each task's n-step rewards."""
        squares = np.square(self._all.rewards, dtype=np.float64)
        return np.sqrt(np.add.reduceat(squares, self._starts) / self._sizes)

    def sample(self, task_ids: Ints, rng: np.random.Generator) -> Transitions:
        """One transition, drawn uniformly, for each entry of ``task_ids``."""
        rows = self._starts[task_ids] + rng.integers(self._sizes[task_ids])
        return Transitions._make(column[rows] for column in self._all)


def _transitions(
    episode: Demonstration, pool: Pool, reward: str, n: int, gamma: float
) -> Transitions:
    steps = episode.steps_until(0 if reward == "success" else None)
    obs = episode.observations[: steps + 1].copy()
    if pool.hides_goal:
        obs[:, GOAL] = 0.0
    last = np.arange(steps) == steps - 1
    successes = (
        np.zeros(steps, bool) if episode.successes is None else episode.successes[:steps] > 0
    )
    terminated = episode.terminated or (reward == "success" and successes.any())
    actions = unit_actions(episode.actions[:steps], pool.action_bounds)
    rewards = REWARDS[reward](episode.rewards[:steps].astype(np.float64), successes)
    fields = obs[:-1], np.zeros(steps, int), actions, rewards, obs[1:], last & terminated, last
    # One environment, with room for the last transitions to look ahead.
    padded = (
        np.concatenate([a, np.zeros((n - 1, *a.shape[1:]), a.dtype)])[:, None] for a in fields
    )
    return Transitions._make(a[:, 0] for a in n_step_transitions(Rollout._make(padded), n, gamma))
