"""Success rates and their 95% intervals."""

import math
from statistics import NormalDist
from typing import TypedDict

from handiwork.sim.pool import Floats

_Z = NormalDist().inv_cdf(0.975)


class Score(TypedDict):
    success_rate: float
    interval: list[float]
    episodes: int
    mean_return: float


class Evaluation(Score):
    """The mean over tasks, each task's own score, and how they were measured."""

    tasks: dict[str, Score]
    suite: str
    sim: str
    goal_seed: int


def score(successes: Floats, returns: Floats, distinct_goals: int) -> Score:
    """Summarise episodes. Playing a goal again repeats it exactly, and narrows no interval."""
    rate = float(successes.mean())
    return Score(
        success_rate=rate,
        interval=wilson_interval(rate, distinct_goals),
        episodes=successes.size,
        mean_return=float(returns.mean()),
    )


def wilson_interval(rate: float, trials: int) -> list[float]:
    """Wilson's 95% interval. Unlike a bootstrap's, it keeps a width at 0% and at 100%."""
    pull = _Z**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    radius = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return [max(min(centre - radius, rate), 0.0), min(max(centre + radius, rate), 1.0)]
