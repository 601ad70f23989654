"""What a registered environment's spec says of it, without making it."""

import inspect
import re
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import load_env_creator

from handiwork.sim.pool import Floats

# Gymnasium's environments that terminate only when the body falls.
_FALLING = re.compile(r"(Ant|Hopper|Humanoid|Inverted(Double)?Pendulum|Walker2d)-v\d+")


def arguments(task: str) -> dict[str, Any]:
    """The keyword arguments that a registered environment is made with, defaults included."""
    parameters = inspect.signature(_creator(task)).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return defaults | gymnasium.registry[task].kwargs


def ends_in_a_fall(task: str, rewards: Floats) -> bool:
    """Whether a termination with no report of success is a failure, and not the goal.

    It is for a body that has a notion of health. Elsewhere the rewards must show it: the last is
    far below the rest, or each step paid the same for staying up.
    """
    if _FALLING.fullmatch(task):
        return True
    with suppress(KeyError, ImportError, gymnasium.error.Error):  # it is not installed here
        if hasattr(_creator(task), "is_healthy"):
            return True
    before, last = rewards[:-1].astype(np.float64), rewards[-1]
    if not len(before):
        return False
    penalised = last <= 0 and last < before.min() - np.ptp(before)
    return bool(penalised or (last > 0 and (before == last).all()))


def _creator(task: str) -> Any:
    entry_point = gymnasium.registry[task].entry_point
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
