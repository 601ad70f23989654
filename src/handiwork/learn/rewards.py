"""What a learner is paid for a step, given the task's reward and whether it is a success."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.pool import Floats


def compressed(rewards: Floats, successes: NDArray[np.bool_]) -> Floats:
    """Meta-World pays hundredths for nearing an object and whole points for carrying it.

    The logarithm lets a learner see both at once. The bonus puts finishing ahead of hovering.
    """
    return np.log1p(10.0 * np.maximum(rewards, 0.0)) + 0.2 * rewards + 2.0 * successes


REWARDS: dict[str, Callable[[Floats, NDArray[np.bool_]], Floats]] = {
    "dense": lambda rewards, successes: rewards,
    "compressed": compressed,
    "success": lambda rewards, successes: successes.astype(np.float64),
}
