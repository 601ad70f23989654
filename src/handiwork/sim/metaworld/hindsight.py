"""Each task's success as a distance between two points, which hindsight replay can relabel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError
from handiwork.sim.pool import Floats

_X, _Y, _Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Aim:
    radius: float
    weights: tuple[float, float, float] = (1.0, 1.0, 1.0)
    sites: tuple[str, ...] = ()  # the achieved point is their mean; with none, the observed object
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)  # added to that point
    height: float | None = None  # in place of the target's

    def reached(self, achieved: ArrayLike, desired: ArrayLike) -> Floats:
        try:
            error = (np.asarray(achieved, float) - np.asarray(desired, float)) * self.weights
        except (TypeError, ValueError) as reason:
            raise InputError(f"goals must be arrays of shape (..., 3): {reason}") from None
        return np.asarray(np.linalg.norm(error, axis=-1) <= self.radius, np.float64)


_AIMS = {
    "reach reach-wall": Aim(0.05, sites=("leftEndEffector", "rightEndEffector")),
    "drawer-open": Aim(0.03),
    "push hand-insert bin-picking sweep": Aim(0.05),
    "drawer-close": Aim(0.065),
    "pick-place pick-place-wall shelf-place pick-out-of-hole push-wall push-back soccer": Aim(0.07),
    "coffee-push coffee-pull peg-unplug-side faucet-close dial-turn": Aim(0.07),
    "plate-slide plate-slide-side plate-slide-back plate-slide-back-side": Aim(0.07),
    "box-close door-close handle-pull-side": Aim(0.08),
    "sweep-into": Aim(0.05, (1.0, 1.0, 0.0)),
    "faucet-open": Aim(0.07, offset=(-0.04, 0.0, 0.03)),
    "peg-insert-side": Aim(0.07, (1.0, 2.0, 2.0), sites=("pegHead",)),
    "basketball": Aim(0.08, (1.0, 1.0, 2.0), height=0.3),
    "door-unlock": Aim(0.02, _X),
    "window-open window-close": Aim(0.05, _X),
    "door-open": Aim(0.08, _X),
    "button-press coffee-button": Aim(0.02, _Y),
    "button-press-wall": Aim(0.03, _Y),
    "handle-press handle-press-side door-lock": Aim(0.02, _Z),
    "button-press-topdown button-press-topdown-wall": Aim(0.024, _Z),
    "handle-pull": Aim(0.05, _Z),
}
AIMS = {f"{name}-v3": aim for names, aim in _AIMS.items() for name in names.split()}


def aim_of(task: str) -> Aim:
    if task not in AIMS:
        raise InputError(
            f"goal_dict needs a task whose success is a distance to its goal, such as push-v3; "
            f"{task} has another test"
        )
    return AIMS[task]
