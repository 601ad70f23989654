"""Success rates and their 95% intervals."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

import numpy as np

from handiwork.data.prompts import SOURCES
from handiwork.evaluation.intervals import binomial_interval, interval_of_mean
from handiwork.evaluation.playing import Outcome
from handiwork.evaluation.tiers import TIER_OF, TIERS
from handiwork.evaluation.trials import Trial
from handiwork.files import without_folders
from handiwork.sim.arms import Arm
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
    failures: NotRequired[dict[str, float]]  # on Meta-World: the fraction that stops at each stage


class Evaluation(Score):
    """The mean over tasks, each task's own score, and how they were measured."""

    tasks: dict[str, Score]
    suite: str
    sim: str
    goal_seed: int
    protocol: NotRequired[str]  # on Meta-World
    robot: NotRequired[str]  # this and the next, where either is not the benchmark's
    control: NotRequired[str]
    overrides: NotRequired[dict[str, int]]  # of the protocol's settings
    prompts: NotRequired[str]  # where a function's came from, unless they are the usual ones
    tiers: NotRequired[dict[str, float]]  # on all 50 tasks: each tier's success, and "mean"
    tier_intervals: NotRequired[dict[str, list[float]]]
    goals: NotRequired[str]  # in a run's score: whether it trained on them
    vary: NotRequired[list[str]]
    frames: NotRequired[str]
    tremble: NotRequired[float]
    split: NotRequired[str]
    training: NotRequired["Evaluation"]  # a meta-learner's, beside its held-out score
    per_episode: NotRequired[list[dict[str, Any]]]


@dataclass(frozen=True)
class Episodes:
    """Arrays of shape (tasks, episodes), and how they were played."""

    trial: Trial
    successes: Floats  # NaN where the environment reports none
    returns: Floats
    lengths: Floats
    ends_at_success: bool  # then a faster policy can have a lower return
    curves: Floats | None = None  # a meta-learner's mean outcomes, (tasks, 3, adaptations + 1)
    outcomes: Sequence[Outcome] = ()  # task by task; a meta-learner has none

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
        failed = [outcome for outcome in self.outcomes if outcome.failure]
        for task, own in *tasks.items(), (None, overall):
            if stops := Counter(str(one.failure) for one in failed if task in (None, one.task)):
                own["failures"] = {stop: n / stops.total() for stop, n in stops.most_common()}
        if self.curves is not None:
            curves = *self.curves, self.curves.mean(axis=0)
            for own, (wins, _, lengths) in zip(scores, curves, strict=True):
                own["adaptation"] = {"success_rate": wins.tolist(), "mean_length": lengths.tolist()}
        suite, split = without_folders(trial.suite.name), trial.suite.hides_goal and trial.split
        how = {"suite": suite, "sim": trial.source, "goal_seed": trial.goal_seed}
        prompts = trial.prompts and trial.prompts.source
        notes = {
            "protocol": trial.suite.spec.sawyer and trial.protocol.name,
            "overrides": trial.suite.spec.sawyer and not trial.suite.hides_goal and trial.overrides,
            "prompts": None if trial.protocol.official and prompts == SOURCES[0] else prompts,
            "split": split,
            "vary": list(trial.vary),
            "frames": trial.frames,
            "tremble": trial.tremble,
        }
        how |= {name: note for name, note in notes.items() if note}
        how |= trial.suite.arm.shown()._asdict() if trial.suite.arm.suffix else {}
        each = {"per_episode": list(map(self._described, self.outcomes))} if self.outcomes else {}
        return cast(Evaluation, {**overall, "tasks": tasks, **how, **self._tiers(), **each})

    def _described(self, outcome: Outcome) -> dict[str, Any]:
        which = {"task": outcome.task, "episode": outcome.episode}
        which |= {"goal": int(self.trial.goals[outcome.episode])}
        rate = self.successes[self.trial.suite.tasks.index(outcome.task), outcome.episode]
        success = None if math.isnan(rate) else bool(rate)
        found = {"success": success, "return": outcome.total_reward, "length": outcome.length}
        names = ("failure", "distance_to_target", "goal_position") * self.trial.suite.spec.sawyer
        return which | found | {name: getattr(outcome, name) for name in names}

    def _tiers(self) -> dict[str, Any]:
        if set(tasks := self.trial.suite.tasks) != TIER_OF.keys():
            return {}
        rates = {}
        for tier in TIERS:
            own = self.successes[[TIER_OF[task] == tier for task in tasks]]
            rates[tier] = float(own.mean())
        rates["mean"] = sum(rates.values()) / len(TIERS)
        return {"tiers": rates, "tier_intervals": tier_intervals(rates, self.trial.distinct_goals)}


def tier_intervals(rates: dict[str, float], goals: int) -> dict[str, list[float]]:
    """Of each tier's rate and of their mean, with that many distinct goals for each task."""
    tasks = Counter(TIER_OF.values())
    own = {tier: binomial_interval(rates[tier], goals * tasks[tier]) for tier in TIERS}
    return own | {"mean": interval_of_mean([rates[tier] for tier in TIERS], [*own.values()])}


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


def without_episodes(evaluation: Evaluation) -> Evaluation:
    return cast(Evaluation, {key: v for key, v in evaluation.items() if key != "per_episode"})


def score_line(own: Score) -> str:
    rate = own["success_rate"]
    return ("" if rate is None else f"success {rate:.1%}, ") + f"return {own['mean_return']:,.1f}"


def failures_line(failures: Mapping[str, float]) -> str:
    """Such as "never reaches it: 70%; grasps and drops it: 30%"."""
    return "; ".join(f"{stop}: {fraction:.0%}" for stop, fraction in failures.items())


def percentages(rate: float, interval: Sequence[float]) -> tuple[str, str]:
    low, high = interval
    return f"{rate:.1%}", f"{100 * low:.1f}-{100 * high:.1f}"


def protocol_title(evaluation: Evaluation) -> str:
    """Such as "lerobot, but with episodes=2"."""
    arm = {name: evaluation.get(name, usual) for name, usual in Arm()._asdict().items()}
    other = {name: value for name, value in arm.items() if value not in Arm()}
    changed = ", ".join(f"{n}={v}" for n, v in (other | evaluation.get("overrides", {})).items())
    return evaluation.get("protocol", "official") + f", but with {changed}" * bool(changed)
