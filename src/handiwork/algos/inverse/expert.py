"""Demonstrations for inverse RL: transitions with no rewards, and states to reset to."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from handiwork.data import sources
from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError
from handiwork.learn.collector import Collector, Endings, Wrapper
from handiwork.learn.replay import Transitions
from handiwork.sim.actions import unit_actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import GOAL

MIN_STEPS = 50  # of a task
_REPEATED = 10  # the last steps of a truncated episode, which pad it
_MAX_ACTION = 1.0 - 1e-5  # tanh never reaches its bounds


class Expert:
    """``steps`` holds all transitions, task after task, with a discount of 0 at a termination."""

    def __init__(
        self, source: str, pool: Pool, keep_failed: bool, wanted: int | None, observed: int | None
    ) -> None:
        self._source = source
        found, self.episodes = sources.to_learn_from(source, pool, keep_failed), []
        for task in pool.tasks:
            self.episodes += self._first([e for e in found if e.task == task], wanted)
        self.mean_return = float(np.mean([episode.rewards.sum() for episode in self.episodes]))
        self.episodes = [replace(e, rewards=np.zeros(len(e.actions))) for e in self.episodes]
        self._lengths = np.array([len(episode.actions) for episode in self.episodes])
        self._firsts = self._lengths.cumsum() - self._lengths
        self._episode_tasks = np.array([pool.tasks.index(e.task) for e in self.episodes])
        parts = zip(*(_transitions(e, pool, observed) for e in self.episodes), strict=True)
        steps = Transitions(*(np.concatenate(part, dtype=np.float32) for part in parts))
        self.steps, self.task_ids = steps, np.repeat(self._episode_tasks, self._lengths)
        self.digest = hashlib.sha256(steps.obs.tobytes() + steps.actions.tobytes()).hexdigest()

    def sample(self, task_ids: Ints, rng: np.random.Generator) -> Transitions:
        rows = draw_rows(self.task_ids, task_ids, rng)
        return Transitions(*(part[rows] for part in self.steps))

    def sample_padded(self, task_ids: Ints, horizon: int, rng: np.random.Generator) -> Transitions:
        """As if each episode that was truncated before ``horizon`` repeated its last steps."""
        episodes = draw_rows(self._episode_tasks, task_ids, rng)
        lengths = self._lengths[episodes]
        truncated = self.steps.discounts[self._firsts[episodes] + lengths - 1] > 0
        steps = rng.integers(np.maximum(lengths, horizon * truncated))
        last = lengths - 1 - rng.integers(np.minimum(lengths, _REPEATED))
        rows = self._firsts[episodes] + np.where(steps < lengths, steps, last)
        return Transitions(*(part[rows] for part in self.steps))

    def states_between(
        self, task_ids: Ints, low: float, high: float, rng: np.random.Generator
    ) -> NDArray[np.float32]:
        """Observations from between two fractions of an episode. Long ones count no more."""
        episodes = draw_rows(self._episode_tasks, task_ids, rng)
        lengths = self._lengths[episodes]
        steps = np.minimum(rng.uniform(low, high, len(episodes)) * lengths, lengths - 1)
        return self.steps.obs[self._firsts[episodes] + steps.astype(np.int64)]

    def enter(self, pool: Pool, env: int, rng: np.random.Generator) -> Floats:
        """Put an environment in a random state of its task's demonstrations."""
        episode = self.episodes[draw_rows(self._episode_tasks, pool.task_ids[[env]], rng)[0]]
        steps = min(len(episode.actions), pool.settings.max_episode_steps)
        return episode.enter(pool, int(rng.integers(steps)), env)

    def check_resets(self, pool: Pool) -> None:
        """Refuse, before training, episodes that ``pool`` cannot be put into."""
        pool.reset()
        for number, episode in enumerate(self.episodes):
            last = min(len(episode.actions), pool.settings.max_episode_steps) - 1
            try:
                episode.enter(pool, last if episode.poses is None else 0)
            except InputError as error:
                raise InputError(
                    f"reset_chance needs stored states. {self._source}, episode {number}: {error}"
                ) from None

    def _first(self, episodes: list[Demonstration], wanted: int | None) -> list[Demonstration]:
        """Whole episodes, until they hold ``wanted`` steps."""
        totals = np.cumsum([len(episode.actions) for episode in episodes])
        if totals[-1] < max(wanted or 0, MIN_STEPS):
            need = f"at least {MIN_STEPS} are needed; record more"
            if totals[-1] >= MIN_STEPS:
                need = f"demo_steps is {wanted:,}; record more, or lower that"
            held = f"too few steps of {episodes[0].task}: {totals[-1]:,}"
            raise InputError(f"{self._source} has {held}, and {need}")
        return episodes[: np.searchsorted(totals, max(wanted or totals[-1], MIN_STEPS)) + 1]


@dataclass(frozen=True)
class ExpertResets(Wrapper):
    """Starts some of a collector's episodes from a demonstration's state, as in FILTER."""

    expert: Expert
    probability: float
    rng: np.random.Generator

    def start_episodes(self, collector: Collector, endings: Endings) -> None:
        moving = endings.ended & (self.rng.random(len(endings.ended)) < self.probability)
        for env in np.flatnonzero(moving):
            self.expert.enter(collector.pool, int(env), self.rng)
        collector.note_resumed(moving)


def _transitions(episode: Demonstration, pool: Pool, observed: int | None) -> Transitions:
    obs, discounts = episode.observations[:, :observed].copy(), np.ones(len(episode.actions))
    if pool.hides_goal:
        obs[:, GOAL] = 0.0
    discounts[-1] = not episode.terminated
    actions = unit_actions(episode.actions, pool.action_bounds).clip(-_MAX_ACTION, _MAX_ACTION)
    return Transitions(obs[:-1], actions, episode.rewards, discounts, obs[1:])  # type: ignore[arg-type]


def draw_rows(owners: Ints, task_ids: Ints, rng: np.random.Generator) -> Ints:
    """For each task id, a random index at which the sorted ``owners`` holds it."""
    edges = np.searchsorted(owners, np.arange(owners[-1] + 2))
    return rng.integers(edges[task_ids], edges[task_ids + 1])
