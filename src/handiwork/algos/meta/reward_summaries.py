"""Two running summaries of a trial's rewards, which a GRU would take hours to discover.

One is the gradient of the recent reward with respect to the positions of the hand, the fingers and
the object. The other is the peak: where those were when the reward was highest. Both follow from
observations and rewards alone, and mean the same on every task.
"""

import numpy as np

from handiwork.files import Arrays
from handiwork.learn.collector import Mask
from handiwork.sim.pool import Floats

SIZE = 27
_POSITIONS = 7  # an observation's first values: the hand, the fingers' gap and the object
_PARTS = np.array([0, 0, 0, 1, 2, 2, 2])
_UNITS = np.array([0.02, 0.2, 0.02])[_PARTS]  # about one repeated action's move
_SAME_PART = (_PARTS[:, None] == _PARTS).astype(float)
_DECAY, _RIDGE = 0.75, 0.1
_SHARPNESS = 12.0  # a step's weight in the peak is its reward to this power
_HIGHEST = np.log(10.0)


def zeros(count: int) -> Arrays:
    shapes = {
        "last": (_POSITIONS + 1,),  # the positions, then the reward's logarithm
        "begun": (),  # 1 once `last` is of this episode
        "products": (_POSITIONS, _POSITIONS + 1),  # the normal equations of the gradient
        "weighted": (_POSITIONS + 2,),  # the peak's sums, then their weight
    }
    return {name: np.zeros((count, *shape)) for name, shape in shapes.items()}


def update(sums: Arrays, obs: Floats, rewards: Floats) -> None:
    log_rewards = np.log(np.clip(rewards, 0.0, 1e3) + 0.01) - _HIGHEST
    now = np.column_stack([obs[:, :_POSITIONS] / _UNITS, log_rewards])
    change = (now - sums["last"]) * sums["begun"][:, None]
    sums["products"][:] = _DECAY * sums["products"] + change[:, :-1, None] * change[:, None]
    weights = np.exp(_SHARPNESS * log_rewards)[:, None]
    sums["weighted"] += weights * np.column_stack([now, np.ones(len(now))])
    sums["last"][:], sums["begun"][:] = now, 1.0


def end_episodes(sums: Arrays, ended: Mask) -> None:
    sums["begun"][ended] = sums["products"][ended] = 0.0


def gradients(sums: Arrays) -> Floats:
    """Of the reward's logarithm, by ridge regression over the last few moves."""
    moves, gains = sums["products"][..., :-1], sums["products"][..., -1:]
    return np.asarray(np.linalg.solve(moves + _RIDGE * np.eye(_POSITIONS), gains), float)[..., 0]


def features(sums: Arrays, obs: Floats) -> Floats:
    """Shape (trials, `SIZE`)."""
    gradient, weight = gradients(sums), sums["weighted"][:, -1:]
    peak = sums["weighted"][:, :-1] / np.maximum(weight, 1e-300)
    offset = (weight > 0) * (peak[:, :-1] - obs[:, :_POSITIONS] / _UNITS)
    begun, latest, best = sums["begun"][:, None], sums["last"][:, -1:], peak[:, -1:]
    parts = (
        1.5 * gradient / np.sqrt(gradient**2 @ _SAME_PART + 0.02**2),
        1.5 * offset / np.sqrt(offset**2 @ _SAME_PART + 1.5**2),
        np.clip(0.15 * offset, -3.0, 3.0),
        0.3 * np.log1p(np.linalg.norm(gradient, axis=1, keepdims=True) / 0.01),
        begun,
        begun * (1.0 + 0.4 * latest),
        (weight > 0) * (1.0 + 0.4 * best),
        begun * np.tanh(3.0 * (best - latest)),
        begun * (latest > -1e-6),
    )
    return np.hstack(parts)
