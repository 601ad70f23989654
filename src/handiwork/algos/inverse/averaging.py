"""An exponential moving average of the actor's weights, whose decay rises during training."""

import numpy as np

from handiwork.policy.network import Layers

_EVERY = 10  # updates
_COPIED = 100  # the first updates, in which the average is the actor


def averaged(average: Layers, actor: Layers, before: int, now: int) -> Layers:
    """The average after updates ``before + 1`` to ``now``, through which ``actor`` stands for all.

    The updates of one compiled call show only their last weights.
    """
    ticks = np.arange(before // _EVERY + 1, now // _EVERY + 1) * _EVERY
    decays = np.minimum(1.0 - np.maximum(ticks - _COPIED, 1) ** (-2 / 3), 0.9999)
    kept = np.float32(decays.prod())
    return [
        (kept * old[0] + (1 - kept) * new[0], kept * old[1] + (1 - kept) * new[1])
        for old, new in zip(average, actor, strict=True)
    ]
