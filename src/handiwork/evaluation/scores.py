"""Success rates and their 95% intervals."""

import math
from dataclasses import dataclass
from typing import NotRequired, TypedDict, cast

import numpy as np

from handiwork.evaluation.intervals import binomial_interval
from handiwork.files import without_folders
from handiwork.sim.pool import Floats
from handiwork.sim.suites import Suite

SIDES = {"train": "Training side", "test": "Held-out side"}


class Adaptation(TypedDict):
    """For each number of adaptation episodes, from none up."""

    success_rate: list[float]
    mean_length: list[float]  # an episode ends at its first success


class Score(TypedDict):
    success_rate: float | None  # None for a Gymnasium environment that reports no success
    interval: list[float] | None
    episodes: int
    mean_return: float
    std_return: float
    # Where success ends episodes: the mean length of those that succeed, or None if none does.
    steps_to_success: NotRequired[float | None]
    adaptation: NotRequired[Adaptation]


class Evaluation(Score):
    """The mean over tasks, each task's own score, and how they were measured."""

    tasks: dict[str, Score]
    suite: str
    sim: str
    goal_seed: int
    goals: NotRequired[str]  # in a run's score: whether it trained on them
    vary: NotRequired[list[str]]
    frames: NotRequired[str]
    tremble: NotRequired[float]
    split: NotRequired[str]
    training: NotRequired["Evaluation"]  # a meta-learner's, beside its held-out score


@dataclass(frozen=True)
class Episodes:
    """Arrays of shape (tasks, episodes), and how they were played."""

    suite: Suite
    sim: str
    goal_seed: int
    num_goals: int
    successes: Floats  # NaN where the environment reports none
    returns: Floats
    lengths: Floats
    ends_at_success: bool  # then a faster policy can have a lower return
    vary: tuple[str, ...] = ()
    frames: str | None = None
    tremble: float = 0.0
    split: str | None = None  # of an ML suite
    curves: Floats | None = None  # a meta-learner's mean outcomes, (tasks, 3, adaptations + 1)

    def evaluation(self) -> Evaluation:
        rows = zip(self.suite.tasks, self.successes, self.returns, strict=True)
        tasks = {task: score(wins, returns, self.num_goals) for task, wins, returns in rows}
        overall = score(self.successes, self.returns, self.num_goals * len(tasks))
        if self.ends_at_success:
            solved = [row[won] for row, won in zip(self.lengths, self.successes > 0, strict=True)]
            for own, steps in zip(
                [*tasks.values(), overall], [*solved, np.hstack(solved)], strict=True
            ):
                own["steps_to_success"] = float(steps.mean()) if steps.size else None
        if self.curves is not None:
            curves = *self.curves, self.curves.mean(axis=0)
            for own, (wins, _, lengths) in zip([*tasks.values(), overall], curves, strict=True):
                own["adaptation"] = {"success_rate": wins.tolist(), "mean_length": lengths.tolist()}
        notes = {
            "split": self.split,
            "vary": list(self.vary),
            "frames": self.frames,
            "tremble": self.tremble,
        }
        how = {
            "suite": without_folders(self.suite.name),
            "sim": self.sim,
            "goal_seed": self.goal_seed,
        }
        how |= {name: note for name, note in notes.items() if note}
        return cast(Evaluation, {**overall, "tasks": tasks, **how})


def score(successes: Floats, returns: Floats, distinct_goals: int) -> Score:
    """Summarise episodes. Those on one goal are not independent, and narrow no interval."""
    rate = float(successes.mean())
    known = not math.isnan(rate)
    return Score(
        success_rate=rate if known else None,
        interval=binomial_interval(rate, distinct_goals) if known else None,
        episodes=successes.size,
        mean_return=float(returns.mean()),
        std_return=float(returns.std()),
    )
