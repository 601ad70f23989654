"""Success rates and their 95% intervals."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NotRequired, TypedDict, cast

from handiwork.sim.pool import Floats
from handiwork.sim.suites import Suite

SIDES = {"train": "Training side", "test": "Held-out side"}
_Z = NormalDist().inv_cdf(0.975)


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
    adaptation: NotRequired[Adaptation]


class Evaluation(Score):
    """The mean over tasks, each task's own score, and how they were measured."""

    tasks: dict[str, Score]
    suite: str
    sim: str
    goal_seed: int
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
    vary: tuple[str, ...] = ()
    frames: str | None = None
    tremble: float = 0.0
    split: str | None = None  # of an ML suite
    curves: Floats | None = None  # a meta-learner's mean outcomes, (tasks, 3, adaptations + 1)

    def evaluation(self) -> Evaluation:
        rows = zip(self.suite.tasks, self.successes, self.returns, strict=True)
        tasks = {task: score(wins, returns, self.num_goals) for task, wins, returns in rows}
        overall = score(self.successes, self.returns, self.num_goals * len(tasks))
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
        how = {"suite": self.suite.name, "sim": self.sim, "goal_seed": self.goal_seed}
        how |= {name: note for name, note in notes.items() if note}
        return cast(Evaluation, {**overall, "tasks": tasks, **how})


def score(successes: Floats, returns: Floats, distinct_goals: int) -> Score:
    """Summarise episodes. Playing a goal again repeats it exactly, and narrows no interval."""
    rate = float(successes.mean())
    known = not math.isnan(rate)
    return Score(
        success_rate=rate if known else None,
        interval=wilson_interval(rate, distinct_goals) if known else None,
        episodes=successes.size,
        mean_return=float(returns.mean()),
        std_return=float(returns.std()),
    )


def wilson_interval(rate: float, trials: int) -> list[float]:
    """Wilson's 95% interval. Unlike a bootstrap's, it keeps a width at 0% and at 100%."""
    pull = _Z**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return [max(min(centre - radius, rate), 0.0), min(max(centre + radius, rate), 1.0)]
