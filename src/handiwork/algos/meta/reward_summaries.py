"""Two running summaries of a trial's rewards, which a GRU would take hours to discover.

The *slope* is how the reward has lately changed with the places of the hand, the fingers and the
object. The *landmark* is where those were when the reward was highest. Both follow from
observations and rewards alone, and mean the same on every task.
"""

import numpy as np

from handiwork.algos.meta.inputs import Mask
from handiwork.files import Arrays
from handiwork.sim.pool import Floats

SIZE = 27
_PLACES = 7  # an observation's first values: the hand, the fingers' gap and the object
_PARTS = np.array([0, 0, 0, 1, 2, 2, 2])
_UNITS = np.array([0.02, 0.2, 0.02])[_PARTS]  # about one held action's move
_SAME_PART = (_PARTS[:, None] == _PARTS).astype(float)
_FADE, _RIDGE = 0.75, 0.1
_SHARPNESS = 12.0  # a moment weighs its reward to this power
_HIGHEST = np.log(10.0)


def blank(count: int) -> Arrays:
    shapes = {
        "last": (_PLACES + 1,),  # the places, then the reward's logarithm
        "begun": (),  # 1 once `last` is of this episode
        "products": (_PLACES, _PLACES + 1),  # the normal equations of the slope
        "weighted": (_PLACES + 2,),  # the landmark's sums, then their weight
    }
    return {name: np.zeros((count, *shape)) for name, shape in shapes.items()}


def take(kept: Arrays, obs: Floats, rewards: Floats) -> None:
    levels = np.log(np.clip(rewards, 0.0, 1e3) + 0.01) - _HIGHEST
    now = np.column_stack([obs[:, :_PLACES] / _UNITS, levels])
    change = (now - kept["last"]) * kept["begun"][:, None]
    kept["products"][:] = _FADE * kept["products"] + change[:, :-1, None] * change[:, None]
    weights = np.exp(_SHARPNESS * levels)[:, None]
    kept["weighted"] += weights * np.column_stack([now, np.ones(len(now))])
    kept["last"][:], kept["begun"][:] = now, 1.0


def end_episodes(kept: Arrays, ended: Mask) -> None:
    kept["begun"][ended] = kept["products"][ended] = 0.0


def slopes(kept: Arrays) -> Floats:
    """Of the reward's logarithm, by ridge regression over the last few moves."""
    moves, gains = kept["products"][..., :-1], kept["products"][..., -1:]
    return np.asarray(np.linalg.solve(moves + _RIDGE * np.eye(_PLACES), gains), float)[..., 0]


def features(kept: Arrays, obs: Floats) -> Floats:
    """Shape (trials, `SIZE`)."""
    slope, weight = slopes(kept), kept["weighted"][:, -1:]
    landmark = kept["weighted"][:, :-1] / np.maximum(weight, 1e-300)
    way = (weight > 0) * (landmark[:, :-1] - obs[:, :_PLACES] / _UNITS)
    begun, level, best = kept["begun"][:, None], kept["last"][:, -1:], landmark[:, -1:]
    parts = (
        1.5 * slope / np.sqrt(slope**2 @ _SAME_PART + 0.02**2),
        1.5 * way / np.sqrt(way**2 @ _SAME_PART + 1.5**2),
        np.clip(0.15 * way, -3.0, 3.0),
        0.3 * np.log1p(np.linalg.norm(slope, axis=1, keepdims=True) / 0.01),
        begun,
        begun * (1.0 + 0.4 * level),
        (weight > 0) * (1.0 + 0.4 * best),
        begun * np.tanh(3.0 * (best - level)),
        begun * (level > -1e-6),
    )
    return np.hstack(parts)
