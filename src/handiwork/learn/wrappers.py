"""Reward shaping, early endings and repeated goals, as wrappers of the collector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from handiwork.learn.collector import Collector, Endings, Mask, Step, Wrapper
from handiwork.sim.pool import Floats


def compressed(rewards: Floats, successes: Mask) -> Floats:
    """Meta-World pays hundredths for nearing an object and whole points for carrying it.

    The logarithm lets a learner see both at once. The bonus puts finishing ahead of hovering.
    """
    return np.log1p(10.0 * np.maximum(rewards, 0.0)) + 0.2 * rewards + 2.0 * successes


# What a learner is paid for a step, given the task's reward and whether it is a success.
REWARDS: dict[str, Callable[[Floats, Mask], Floats]] = {
    "dense": lambda rewards, successes: rewards,
    "compressed": compressed,
    "success": lambda rewards, successes: successes.astype(np.float64),
}


@dataclass(frozen=True)
class ShapedReward(Wrapper):
    """Pays one of `REWARDS`. With ``"success"``, the first success terminates the episode."""

    name: str

    def step(self, step: Step) -> Step:
        solved = (step.since_success > 0) & (self.name == "success")
        paid = REWARDS[self.name](step.rewards, step.successes)
        return step._replace(rewards=paid, terminated=step.terminated | solved)


@dataclass(frozen=True)
class EndAfterSuccess(Wrapper):
    """Truncates an episode this many steps after its first success."""

    steps: int

    def step(self, step: Step) -> Step:
        return step._replace(truncated=step.truncated | (step.since_success > self.steps))


@dataclass(frozen=True)
class RetryFailures(Wrapper):
    """Plays a failed episode's goal again, with this probability."""

    probability: float

    def start_episodes(self, collector: Collector, endings: Endings) -> None:
        pool, goals = collector.pool, endings.goals
        own = (goals >= 0) & (goals < pool.num_goals)  # a demonstration's may not be
        failed = endings.ended & ~endings.solved & (pool.task_ids == endings.task_ids)
        if (again := failed & own & (pool.np_random.random(len(goals)) < self.probability)).any():
            collector.restart(again, goals * own)


class KeepGoals(Wrapper):
    """Plays every episode's goal again, until `Collector.restart` gives another."""

    def start_episodes(self, collector: Collector, endings: Endings) -> None:
        collector.restart(endings.ended, endings.goals)


def end_after_success(collector: Collector, steps: int | None) -> list[Wrapper]:
    """`EndAfterSuccess`, unless the environment ends its own episodes."""
    terminates = collector.pool.settings.suite.spec.terminates
    return [] if steps is None or terminates else [EndAfterSuccess(steps)]
