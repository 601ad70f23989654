"""Success rates and their 95% intervals."""

import math
from dataclasses import dataclass
from typing import NotRequired, TypedDict, cast

import numpy as np

from handiwork.evaluation.intervals import binomial_interval
from handiwork.evaluation.trials import Trial
from handiwork.files import without_folders
from handiwork.sim.pool import Floats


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

    trial: Trial
    successes: Floats  # NaN where the environment reports none
    returns: Floats
    lengths: Floats
    ends_at_success: bool  # then a faster policy can have a lower return
    curves: Floats | None = None  # a meta-learner's mean outcomes, (tasks, 3, adaptations + 1)

    def evaluation(self) -> Evaluation:
        trial, goals = self.trial, self.trial.distinct_goals
        rows = zip(trial.suite.tasks, self.successes, self.returns, strict=True)
        tasks = {task: score(wins, returns, goals) for task, wins, returns in rows}
        overall = score(self.successes, self.returns, goals * len(tasks))
        scores = *tasks.values(), overall
        if self.ends_at_success:
            solved = [row[won] for row, won in zip(self.lengths, self.successes > 0, strict=True)]
            for own, steps in zip(scores, [*solved, np.hstack(solved)], strict=True):
                own["steps_to_success"] = float(steps.mean()) if steps.size else None
        if self.curves is not None:
            curves = *self.curves, self.curves.mean(axis=0)
            for own, (wins, _, lengths) in zip(scores, curves, strict=True):
                own["adaptation"] = {"success_rate": wins.tolist(), "mean_length": lengths.tolist()}
        suite, split = without_folders(trial.suite.name), trial.suite.hides_goal and trial.split
        how = {"suite": suite, "sim": trial.source, "goal_seed": trial.goal_seed}
        notes = {
            "split": split,
            "vary": list(trial.vary),
            "frames": trial.frames,
            "tremble": trial.tremble,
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
