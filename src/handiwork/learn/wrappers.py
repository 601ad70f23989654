"""Reward shaping, early endings and repeated goals, as wrappers of the collector."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from handiwork.learn.collector import Collector, Endings, Mask, Step, Wrapper
from handiwork.sim.pool import Floats


def logarithmic(rewards: Floats) -> Floats:
    """Meta-World pays hundredths for nearing an object and whole points for carrying it.

    The logarithm lets a learner see both at once.
    """
    return np.log1p(10.0 * np.maximum(rewards, 0.0)) + 0.2 * rewards


# What a learner is paid for a step, given the task's reward and whether it is a success.
# The bonus in "compressed" puts finishing ahead of hovering.
REWARDS: dict[str, Callable[[Floats, Mask], Floats]] = {
    "dense": lambda rewards, successes: rewards,
    "log": lambda rewards, successes: logarithmic(rewards),
    "compressed": lambda rewards, successes: logarithmic(rewards) + 2.0 * successes,
    "success": lambda rewards, successes: successes.astype(np.float64),
}
NEED_SUCCESS = ("compressed", "success")


@dataclass(frozen=True)
class ShapedReward(Wrapper):
    """Pays one of `REWARDS`. With ``"success"``, the first success terminates the episode."""

    name: str

    def step(self, step: Step) -> Step:
        if self.name not in NEED_SUCCESS:
            return step._replace(rewards=REWARDS[self.name](step.rewards, np.zeros(0, bool)))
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
    pool = collector.pool
    idle = pool.settings.suite.spec.terminates or not pool.reports_success
    return [] if steps is None or idle else [EndAfterSuccess(steps)]
