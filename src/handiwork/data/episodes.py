"""One recorded episode, and the checks that it must pass."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.errors import InputError, check_integer
from handiwork.files import without_folders
from handiwork.sim.abilities import Posable, Replayable, Resumable, require
from handiwork.sim.actions import Actions
from handiwork.sim.gymnasium.specs import ends_in_a_fall
from handiwork.sim.pool import Floats, Pool
from handiwork.sim.variation import NEUTRAL, pending_after

_MAX_VALUE = 1e9  # far from overflowing a float32 network
# How far actions may lie from the middle of their range, where the bounds are at 1.
_LIMIT = 1.2
_HAND_LIMIT = 30.0  # Meta-World's scripts do not clip the hand's three actions


class Rows(NamedTuple):
    """The native simulator's state before each step. Most columns never change in an episode."""

    first: Floats
    moving: NDArray[np.bool_]  # which columns do
    values: Floats  # (steps, those columns)

    @classmethod
    def packed(cls, rows: Floats) -> "Rows":
        bits = rows.view(np.int64)  # which tell 0.0 from -0.0
        moving = (bits != bits[0]).any(axis=0)
        return cls(rows[0].copy(), moving, rows[:, moving])

    def at(self, step: int) -> Floats:
        row = self.first.copy()
        row[self.moving] = self.values[step]
        return row


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Demonstration:
    """An episode. A field is None where its source does not say."""

    task: str | None
    observations: Floats  # one more than there are steps
    actions: Actions  # as applied
    rewards: Floats
    successes: NDArray[np.bool_] | None = None  # after each step
    terminated: bool = False
    suite: str | None = None  # with the next two, where it started
    goal_seed: int | None = None
    goal: int | None = None
    seed: int | None = None  # that a Gymnasium or UR5 task was reset with
    rows: Rows | None = None
    poses: Floats | None = None  # a Gymnasium environment's qpos, qvel and any goal, at each step
    drawn: Floats | None = None  # what it drew under domain randomization
    captions: tuple[str, ...] = ()  # for videos, one for each step; they are not stored
    start: Floats | None = None  # the goal's vector, to draw a reset's frame from; not stored
    index: int | None = None  # in a LeRobot dataset, to find its frames; not stored

    def __repr__(self) -> str:
        return f"<{'failed ' * self.failed}episode of {self.task}, {len(self.actions)} steps>"

    @property
    def failed(self) -> bool:
        if self.successes is not None:
            return not self.successes.any()
        return self.terminated and ends_in_a_fall(self.task or "", self.rewards)

    def metadata(self) -> dict[str, Any]:
        """What both stored formats say about an episode."""
        suite = self.suite and without_folders(self.suite)
        start = {"suite": suite, "goal_seed": self.goal_seed, "goal": self.goal}
        return {"task": self.task, **start, "failed": self.failed}

    def steps_until(self, steps_after_success: int | None) -> int:
        """The episode's length, had it ended that long after its first success."""
        if steps_after_success is None or self.successes is None or self.failed:
            return len(self.actions)
        return min(int(self.successes.argmax()) + 1 + steps_after_success, len(self.actions))

    def enter(self, pool: Pool, step: int = 0, env: int = 0) -> Floats:
        """Put one of a pool's environments where this episode was before ``step``.

        Returns:
            The observations of all the pool's environments.
        """
        step = check_integer("step", step, 0, len(self.actions) - 1)
        if not pool.settings.suite.spec.snapshots:
            return self._replay(pool, step, env)
        if self.rows is None or self.task is None:
            raise InputError(
                "this episode has no simulator rows; record with `handiwork demos`, in its own "
                "format"
            )
        state = {"rows": self.rows.at(step), "observations": self.observations[step]}
        state["goals"] = np.array(self.goal or 0)
        if self.drawn is not None:
            state |= {"drawn": self.drawn, "pending": pending_after(self.actions[:step])}
        return require(pool, Resumable).enter(env, self.task, step, state)

    def _replay(self, pool: Pool, step: int, env: int) -> Floats:
        """Playing the actions again is exact. A pose lacks the solver's warm start, and drifts."""
        cause = "has neither a seed nor qpos and qvel"
        if self.seed is not None:
            cause = "does not repeat from its seed, and has no qpos and qvel"
            seed = check_integer("an episode's seed", self.seed, 0, 2**53)
            for reached in sorted({0, step}):  # most that differ do so from the start
                obs = require(pool, Replayable).replay(env, seed, self.actions[:reached])
                wanted = self.observations[reached]
                if not np.allclose(obs[env, : len(wanted)], wanted, rtol=1e-3, atol=1e-4):
                    break
            else:
                return obs
        if self.poses is None:
            raise InputError(
                f"this episode {cause}; record with `handiwork demos`, or store each episode's "
                "reset seed, or qpos and qvel at every step"
            )
        return require(pool, Posable).pose(env, step, self.poses[step], self.observations[step])

    def check(self, where: str, pool: Pool | None = None) -> None:
        """Refuse arrays that do not fit each other or ``pool``, or that are not finite."""
        steps = len(self.actions) if np.ndim(self.actions) else 0
        if not steps:
            raise InputError(f"{where}: actions is empty")
        obs_size, action_size = pool.sizes if pool else (None, None)
        sizes = (*self.observations.shape[1:], *self.actions.shape[1:])
        if pool and self.observations.ndim == self.actions.ndim == 2 and sizes != pool.sizes:
            raise InputError(
                f"{where} is of another environment: its observations and actions have sizes "
                f"{sizes}, and those of {pool.settings.suite.name} have {pool.sizes}"
            )
        _check(where, "observations", self.observations, steps + 1, obs_size)
        _check(where, "actions", self.actions, steps, action_size)
        if pool:
            _check_bounds(where, self.actions, pool)
        _check(where, "rewards", self.rewards, steps)
        if self.successes is not None:
            _check(where, "successes", self.successes, steps)
        if self.poses is not None:
            _check(where, "poses", self.poses, steps, None)
        if self.drawn is not None and self.drawn.shape != NEUTRAL.shape:
            raise InputError(f"{where}: drawn must have {len(NEUTRAL)} values")
        if self.rows is not None:
            _check(where, "rows", self.rows.first, *self.rows.moving.shape)
            _check(where, "rows", self.rows.values, steps, int(self.rows.moving.sum()))


def _check_bounds(where: str, actions: Actions, pool: Pool) -> None:
    suite, (low, high) = pool.settings.suite, pool.action_bounds
    moves_hand = np.arange(len(low)) < 3 * suite.spec.sawyer
    limit = np.where(moves_hand, _HAND_LIMIT, _LIMIT) * (high - low) / 2
    if len(bad := np.argwhere(np.abs(actions - (high + low) / 2) > limit + 1e-6)):
        step, column = bad[0]
        raise InputError(
            f"{where}: actions holds {actions[step, column]:g} at step {step}, and "
            f"{pool.tasks[0]} takes {low[column]:g} to {high[column]:g} there; store actions in "
            "its units, and clip them if it did"
        )


def _check(where: str, field: str, array: NDArray[Any], *shape: int | None) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where}: {field} must hold numbers, not {array.dtype}")
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, size) for wanted, size in sizes):
        wanted = str(shape).replace("None", "size")
        raise InputError(f"{where}: {field} has shape {array.shape}, and must have {wanted}")
    if len(bad := np.argwhere(~(np.abs(array) <= np.float64(_MAX_VALUE)))):
        raise InputError(
            f"{where}: {field} holds {array[tuple(bad[0])]} at step {bad[0][0]}; values must be "
            f"finite and within ±{_MAX_VALUE:g}"
        )
