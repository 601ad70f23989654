"""95% confidence intervals, over a policy's goals and over an experiment's seeds.

Seeds are few, and one of them often fails where the rest succeed. A percentile bootstrap or a
t interval has no width when three seeds agree, though a fourth may not. So a success rate's
interval allows for one more run, at 0% for its lower end and at 100% for its upper one (Gaffke,
2005; Learned-Miller and Thomas, arXiv 1905.06208). For runs that score 0 or 1, that is the
Clopper-Pearson interval. Returns have no bounds, and get Student's t interval.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from handiwork.sim.pool import Floats

_TAIL = 0.025
_DRAWS = 4000


class Estimate(NamedTuple):
    value: float
    low: float | None  # None where there is only one seed
    high: float | None

    def shown(self, rate: bool) -> str:
        """Such as "95.0% (61.2 to 99.0)"."""
        value, low, high = (f"{(100 if rate else 1) * (number or 0.0):.1f}" for number in self)
        return value + "%" * rate + ("" if self.low is None else f" ({low} to {high})")


def binomial_interval(rate: float, trials: int) -> list[float]:
    """Clopper and Pearson's interval. Wilson's covers only 91% of policies at 99% on 50 goals."""
    from scipy.special import betaincinv  # a slow import

    wins, losses = rate * trials, (1.0 - rate) * trials
    low = betaincinv(wins, losses + 1, _TAIL) if wins > 0 else 0.0
    return [float(low), float(betaincinv(wins + 1, losses, 1 - _TAIL) if losses > 0 else 1.0)]


def interval_of_mean(rates: Sequence[float], intervals: Sequence[Sequence[float]]) -> list[float]:
    """Of the mean of independent rates, by recovering their variances from their intervals."""
    gaps = np.array(intervals) - np.array(rates)[:, None]
    below, above = np.linalg.norm(gaps, axis=0) / len(rates)
    return [float(np.mean(rates) - below), float(np.mean(rates) + above)]


def over_seeds(groups: Sequence[ArrayLike], trim: float, rates: bool) -> Estimate:
    """The mean of all scores, less the fraction ``trim`` at either end.

    Each group has shape (runs, tasks). Runs are independent, and one run's tasks are not.
    Returns, unlike ``rates``, come in one group of one task.
    """
    from scipy.stats import trim_mean

    runs = [np.asarray(group, float) for group in groups]
    scores = np.concatenate([group.ravel() for group in runs])
    value = float(trim_mean(scores, trim))
    if all(len(group) == 1 for group in runs):
        return Estimate(value, None, None)
    if not rates:
        radius = float(_t_radius(scores))
        return Estimate(value, value - radius, value + radius)
    low, high = (_rate_bound(runs, trim, extreme) for extreme in (0.0, 1.0))
    return Estimate(value, min(low, value), max(high, value))


def improvement(ours: Floats, theirs: Floats) -> Estimate:
    """The probability that one of our runs beats one of theirs on a random task; a tie is half.

    Both have shape (runs, tasks). The interval allows each side one more run that goes against it.
    """
    wins = (np.sign(ours[:, None] - theirs[None]).mean(axis=2) + 1) / 2
    if min(wins.shape) == 1:
        return Estimate(float(wins.mean()), None, None)
    rng = np.random.default_rng(0)
    left, right = (rng.dirichlet(np.ones(runs + 1), _DRAWS)[:, 1:] for runs in wins.shape)
    seen, unseen = ((left @ wins) * right).sum(axis=1), 1 - left.sum(axis=1) * right.sum(axis=1)
    low, high = np.quantile(seen, _TAIL), np.quantile(seen + unseen, 1 - _TAIL)
    return Estimate(float(wins.mean()), float(low), float(high))


def band(values: Floats, rates: bool) -> tuple[Floats, Floats]:
    """The interval of the mean of each column of ``values``, which has a row for each run."""
    if not rates:
        return values.mean(axis=0) - _t_radius(values), values.mean(axis=0) + _t_radius(values)
    weights = np.random.default_rng(0).dirichlet(np.ones(len(values) + 1), _DRAWS)
    seen = weights[:, 1:] @ values
    return np.quantile(seen, _TAIL, axis=0), np.quantile(seen + weights[:, :1], 1 - _TAIL, axis=0)


def _t_radius(values: Floats) -> Floats:
    from scipy.special import stdtrit

    return stdtrit(len(values) - 1, 1 - _TAIL) * values.std(axis=0, ddof=1) / np.sqrt(len(values))


def _rate_bound(groups: list[Floats], trim: float, extreme: float) -> float:
    """A quantile of the trimmed mean under random weights on the runs and an ``extreme`` one."""
    padded = [np.vstack([group, np.full(group.shape[1], extreme)]) for group in groups]
    sizes = np.concatenate([np.full(len(group), group.shape[1]) for group in padded])
    scores = np.concatenate([group.ravel() for group in padded])
    order, rng, means = np.argsort(scores), np.random.default_rng(0), []
    run_of = np.repeat(np.arange(len(sizes)), sizes)[order]
    for count in np.diff(np.linspace(0, _DRAWS, 2 + len(scores) // 500, dtype=int)):  # for memory
        drawn = [(len(g) - 1) * rng.dirichlet(np.ones(len(g)), count) for g in padded]
        below = np.cumsum(np.hstack(drawn)[:, run_of], axis=1)
        kept = np.diff(np.clip(below / below[:, -1:], trim, 1 - trim), prepend=trim)
        means.append(kept @ scores[order] / (1 - 2 * trim))
    return float(np.quantile(np.concatenate(means), 1 - _TAIL if extreme else _TAIL).clip(0, 1))
