"""Actions, and their bounds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.sim.suites import ACTION_SIZE

Actions = NDArray[np.float32]

UNIT_BOUNDS = np.repeat(np.array([[-1.0], [1.0]], np.float32), ACTION_SIZE, axis=1)


def scale_actions(outputs: Actions, bounds: Actions, squash: bool = False) -> Actions:
    """Bring a network's outputs within ±1, and from there to ``bounds`` (low and high)."""
    low, high = bounds
    unit = np.tanh(outputs) if squash else outputs
    return np.minimum(np.maximum((high + low) / 2 + (high - low) / 2 * unit, low), high)


def unit_actions(actions: Actions, bounds: Actions) -> Actions:
    """The inverse of `scale_actions`: actions brought within ±1."""
    low, high = bounds
    unit = (2 * actions - (high + low)) / np.where(high > low, high - low, 1.0)
    return np.clip(unit, -1.0, 1.0).astype(np.float32)


def random_actions(
    bounds: Actions, choices: int | None, count: int, rng: np.random.Generator
) -> Actions:
    """Uniform within ``bounds``, or over that many ``choices`` of a discrete action."""
    shape = count, bounds.shape[1]
    drawn = rng.integers(choices, size=shape) if choices else rng.uniform(*bounds, shape)  # type: ignore[call-overload]
    return drawn.astype(np.float32)


def as_actions(actions: ArrayLike, rule: str) -> Actions:
    try:
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(actions, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{rule}: {error}") from None
