"""Each task's success as a distance between two points, which hindsight replay can relabel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError
from handiwork.sim.pool import Floats

_X, _Y, _Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class GoalTest:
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


_TESTS = {
    "reach reach-wall": GoalTest(0.05, sites=("leftEndEffector", "rightEndEffector")),
    "drawer-open": GoalTest(0.03),
    "push hand-insert bin-picking sweep": GoalTest(0.05),
    "drawer-close": GoalTest(0.065),
    "pick-place pick-place-wall shelf-place pick-out-of-hole push-wall push-back soccer": GoalTest(
        0.07
    ),
    "coffee-push coffee-pull peg-unplug-side faucet-close dial-turn": GoalTest(0.07),
    "plate-slide plate-slide-side plate-slide-back plate-slide-back-side": GoalTest(0.07),
    "box-close door-close handle-pull-side": GoalTest(0.08),
    "sweep-into": GoalTest(0.05, (1.0, 1.0, 0.0)),
    "faucet-open": GoalTest(0.07, offset=(-0.04, 0.0, 0.03)),
    "peg-insert-side": GoalTest(0.07, (1.0, 2.0, 2.0), sites=("pegHead",)),
    "basketball": GoalTest(0.08, (1.0, 1.0, 2.0), height=0.3),
    "door-unlock": GoalTest(0.02, _X),
    "window-open window-close": GoalTest(0.05, _X),
    "door-open": GoalTest(0.08, _X),
    "button-press coffee-button": GoalTest(0.02, _Y),
    "button-press-wall": GoalTest(0.03, _Y),
    "handle-press handle-press-side door-lock": GoalTest(0.02, _Z),
    "button-press-topdown button-press-topdown-wall": GoalTest(0.024, _Z),
    "handle-pull": GoalTest(0.05, _Z),
}
GOAL_TESTS = {f"{name}-v3": test for names, test in _TESTS.items() for name in names.split()}


def goal_test_of(task: str) -> GoalTest:
    if task not in GOAL_TESTS:
        raise InputError(
            f"goal_dict needs a task whose success is a distance to its goal, such as push-v3; "
            f"{task} has another test"
        )
    return GOAL_TESTS[task]
