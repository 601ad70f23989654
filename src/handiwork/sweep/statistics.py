"""Interquartile means with stratified bootstrap intervals (Agarwal et al., arXiv 2108.13264)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import bootstrap, trim_mean

from handiwork.sim.pool import Floats

_RESAMPLES = 5000
_VALUES_PER_BATCH = 10**6


class Estimate(NamedTuple):
    value: float
    low: float | None  # of the 95% interval; None where no task has two runs
    high: float | None


def aggregate(by_task: Sequence[Sequence[float]], trim: float) -> Estimate:
    """The mean of all runs' scores on all tasks, less the share ``trim`` at either end.

    The interval draws each task's runs anew and keeps the tasks, so it shows the luck of seeds.
    """
    varying = [np.array(scores) for scores in by_task if len(scores) > 1]
    single = np.array([scores[0] for scores in by_task if len(scores) == 1])

    def statistic(*samples: Floats, axis: int = -1) -> Floats:
        fixed = np.broadcast_to(single, (*samples[0].shape[:-1], len(single)))
        return trim_mean(np.concatenate([*samples, fixed], axis=-1), trim, axis=-1)

    scores = np.concatenate([*varying, single])
    value = float(trim_mean(scores, trim))
    if not varying:
        return Estimate(value, None, None)
    batch = max(_VALUES_PER_BATCH // len(scores), 1)
    low, high = bootstrap(
        varying, statistic, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=0
    ).confidence_interval
    return Estimate(value, float(low), float(high))
