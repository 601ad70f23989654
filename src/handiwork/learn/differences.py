"""Feature selection: finding, from reward alone, which parts of an observation to subtract.

Manipulation rewards depend on distances between points, and a network is slow to discover them. So
any three values in a row count as a possible point, and orthogonal matching pursuit over all tasks
(Tropp et al., Signal Processing 86, 2006) picks the pairs whose distance best predicts the reward.
Nothing here knows what any value of the observation means.
"""

import math
from dataclasses import dataclass

import numpy as np

from handiwork.learn.collector import Collector
from handiwork.policy.encoder import POINT_SIZE, Encoder, Float32s, Pairs
from handiwork.sim.actions import random_actions
from handiwork.sim.pool import Floats, Ints

PAIRS = 4
_EPISODES = 8  # of random moves, for each task
_HELD = 10  # steps that a move lasts, so that the hand gets somewhere
_MOST_ROWS = 2000  # of a task
_MOST_VALUES = 128  # of an observation; the pairs grow with the square


def fit_differences(collector: Collector, rng: np.random.Generator) -> Encoder:
    """Play random moves, and give an encoder with the differences that their rewards point to."""
    pool, seen = collector.pool, []
    unit = np.ones_like(pool.action_bounds) * np.array([[-1], [1]], np.float32)
    episodes = math.ceil(_EPISODES * len(pool.tasks) / pool.num_envs)  # in each environment
    for _ in range(math.ceil(episodes * min(pool.settings.max_episode_steps, 500) / _HELD)):
        move = random_actions(unit, pool.choices, pool.num_envs, rng)
        steps = collector.collect(lambda obs, task_ids, move=move: move, _HELD)  # type: ignore[misc]
        seen.append((steps.next_obs[-1], steps.rewards[-1], steps.task_ids[-1]))
    obs, rewards, task_ids = map(np.concatenate, zip(*seen, strict=True))
    return Encoder.with_differences(find_pairs(obs, rewards, task_ids), obs, len(pool.tasks))


def find_pairs(obs: Floats, rewards: Floats, task_ids: Ints, count: int = PAIRS) -> Pairs:
    """Where each pair's two points begin in the observation, the most telling pair first."""
    starts = max(min(obs.shape[1], _MOST_VALUES) - POINT_SIZE + 1, 0)
    first, second = np.triu_indices(starts, POINT_SIZE)
    rows = (np.flatnonzero(task_ids == task)[:_MOST_ROWS] for task in np.unique(task_ids))
    fits = [_Fit.of(obs[own], rewards[own], first, second) for own in rows]
    chosen: list[int] = []
    for _ in range(min(count, len(first))):
        gains = np.sum([fit.gains() for fit in fits], axis=0)
        gains[chosen] = -1.0
        chosen.append(int(gains.argmax()))
        for fit in fits:
            fit.explain_with(chosen[-1])
    return tuple((int(first[pair]), int(second[pair])) for pair in chosen)


@dataclass
class _Fit:
    """One task's regression: what the pairs so far leave of the reward and of the other pairs."""

    distances: Float32s  # (rows, pairs), as centred logarithms
    ranks: Float32s  # of the rewards, whose scale then plays no part

    @classmethod
    def of(cls, obs: Floats, rewards: Floats, first: Ints, second: Ints) -> "_Fit":
        points = np.lib.stride_tricks.sliding_window_view(obs.astype("f4"), POINT_SIZE, axis=1)
        squares = np.sum(
            [(points[:, first, k] - points[:, second, k]) ** 2 for k in range(POINT_SIZE)], axis=0
        )
        typical, sizes = squares.mean(axis=0), (points**2).sum(axis=2).mean(axis=0)
        distances = np.log(squares + 0.1 * typical + 1e-9)
        # Two points in one space are nearer to each other than to the origin.
        alike = typical < 0.5 * np.minimum(sizes[first], sizes[second])
        ranks = np.searchsorted(np.sort(rewards), rewards).astype(np.float32)
        ranks -= ranks.mean()
        return cls(
            alike * (distances - distances.mean(axis=0)), ranks / (np.hypot.reduce(ranks) + 1)
        )

    def gains(self) -> Float32s:
        """The variance that each pair would explain, if the reward rises as its points near."""
        return np.minimum(self.ranks @ self.distances, 0.0) ** 2 / self._norms()

    def explain_with(self, pair: int) -> None:
        unit = self.distances[:, pair] / np.sqrt(self._norms()[pair])
        self.ranks -= unit * (unit @ self.ranks)
        self.distances -= np.outer(unit, unit @ self.distances)

    def _norms(self) -> Float32s:
        """Squared, with a ridge that keeps a distance that hardly varies from counting."""
        return (self.distances**2).sum(axis=0) + 0.01 * len(self.ranks)
