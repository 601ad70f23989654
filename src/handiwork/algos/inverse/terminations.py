"""When a model rollout terminates: Gymnasium's own rules, applied to an observation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from handiwork.policy.encoder import Float32s
from handiwork.sim.suites import Suite, is_maze

Rule = Callable[[Float32s], NDArray[np.bool_]]

# Whether the body is still up. The first value is its height, and the second a planar body's tilt.
_HEALTHY: dict[str, Rule] = {
    "Ant": lambda obs: (obs[:, 0] >= 0.2) & (obs[:, 0] <= 1.0),
    "Hopper": lambda obs: (obs[:, 0] > 0.7) & (np.abs(obs[:, 1]) < 0.2),
    "Humanoid": lambda obs: (obs[:, 0] > 1.0) & (obs[:, 0] < 2.0),
    "Walker2d": lambda obs: (obs[:, 0] > 0.8) & (obs[:, 0] < 2.0) & (np.abs(obs[:, 1]) < 1.0),
}


def health_rule(suite: Suite) -> Rule | None:
    """None where no rule is known, and the models must predict terminations themselves."""
    if not suite.spec.terminates or is_maze(suite):
        return lambda obs: np.ones(len(obs), bool)
    return _HEALTHY.get(suite.tasks[0].rpartition("-v")[0])
