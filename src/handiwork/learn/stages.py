"""How far each Meta-World episode has got: near the object, moved it, grasped it.

The benchmark's own ``near_object`` and ``grasp_success`` mean something else in each task: a
distance, a constant, or only that the fingers are open. So the stages come from positions, by one
rule for every task, a user's own included.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.abilities import HasArm, require
from handiwork.sim.pool import Pool

NEAR = 0.1  # metres from the hand, whose fingertips are 4.5 cm below it
MOVED = 0.01  # metres, along any axis, from where the object lay
LIFTED = 0.02
WITHOUT_OBJECT = ("reach-v3", "reach-wall-v3")
_NEAR, _MOVED, _GRASPED, _HOLDING, _REPORTED, _STRAIGHT, _STEPS = range(7)
_ORIGIN = slice(7, 10)
_SETTLING_STEPS = 15  # some objects fall into place at first
_MISREPORTS = ("lever-pull-v3",)  # its obj_to_target is the hand's distance from the lever


class Stages:
    """Follows the episodes under way. To grasp is to hold the object `LIFTED` above its start."""

    def __init__(self, pool: Pool) -> None:
        self._pool = require(pool, HasArm)
        self.values = np.zeros((pool.num_envs, _ORIGIN.stop))  # zeros begin an episode

    def update(self, info: dict[str, Any], going: NDArray[np.bool_], steps: int = 1) -> None:
        """After steps of which the last gave ``info``, for the episodes that took it."""
        points, values = self._pool.last_positions(), self.values
        obj, new = points[:, 1], values.copy()
        np.copyto(new[:, _ORIGIN], obj, where=values[:, _STEPS, None] < _SETTLING_STEPS)
        gaps, shift = points - obj[:, None], obj - new[:, _ORIGIN]
        squares = np.einsum("epk,epk->ep", gaps, gaps)
        near, moved = squares[:, 0] < NEAR**2, np.abs(shift).max(axis=1) > MOVED
        new[:, _NEAR], new[:, _MOVED], new[:, _STEPS] = (
            near | moved,
            moved,
            values[:, _STEPS] + steps,
        )
        new[:, _GRASPED] = new[:, _HOLDING] = near & (shift[:, 2] > LIFTED)
        np.maximum(new[:, :_HOLDING], values[:, :_HOLDING], out=new[:, :_HOLDING])
        new[:, _REPORTED], new[:, _STRAIGHT] = info["obj_to_target"], squares[:, 2]
        np.copyto(values, new, where=going[:, None])

    def reached(self, env: int, task: str) -> tuple[float, float, float]:
        """Whether it came near the object, whether it grasped it, and the distance to the target.

        That is the task's ``obj_to_target``, or the straight line where the task reports none.
        """
        own = self.values[env].tolist()
        reported = 0.0 if task in _MISREPORTS else own[_REPORTED]
        return own[_NEAR], own[_GRASPED], reported or own[_STRAIGHT] ** 0.5

    def failure(self, env: int, task: str) -> str:
        """Where the episode stopped, if it is a failure."""
        own = self.values[env]
        if task in WITHOUT_OBJECT:
            return "misses the goal"
        if own[_GRASPED]:
            return "holds it but not at the goal" if own[_HOLDING] else "grasps and drops it"
        if own[_MOVED]:
            return "moves it but not to the goal"
        return "reaches it but never moves it" if own[_NEAR] else "never reaches it"
