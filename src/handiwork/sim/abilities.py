"""What only some pools can do, as protocols. Test for one with ``isinstance``, or `require` it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.sim.cameras import Camera
from handiwork.sim.snapshots import Snapshot, Stored

Array = NDArray[Any]
Ability = TypeVar("Ability")


class Rollouts(NamedTuple):
    """What followed each action of each sequence: arrays of shape (sequences, steps, ...)."""

    observations: NDArray[np.float64]
    rewards: NDArray[np.float64]
    successes: NDArray[np.bool_]


@runtime_checkable
class Branching(Protocol):
    def snapshot_env(self, env: int) -> Snapshot:
        """What ``pool.snapshot(env)`` gives."""

    def restore_env(self, saved: Snapshot, envs: ArrayLike | None) -> None:
        """What ``pool.restore`` does with such a snapshot."""

    def rollout(self, actions: ArrayLike, start: int | Stored = 0) -> Rollouts:
        """Play each of many action sequences from one state, and leave the pool as it is."""


@runtime_checkable
class Resumable(Protocol):
    """Each method that sets a state returns the observations of all environments."""

    def enter(self, env: int, task: str, step: int, state: Arrays) -> Array:
        """Put one environment in the middle of a recorded episode, with a snapshot's arrays."""

    def get_states(self, envs: Array) -> Array:
        """A vector for the state that each environment is in."""

    def set_states(self, envs: Array, states: Array, steps: int) -> Array:
        """Go on from such states of the same tasks, for ``steps`` at most."""


@runtime_checkable
class HasFastPhysics(Protocol):
    def use_physics(self, physics: str) -> None:
        """Go on with the episodes under way, on ``"fast"`` or ``"exact"`` physics."""


@runtime_checkable
class Replayable(Protocol):
    def replay(self, env: int, seed: int, actions: Array) -> Array:
        """Reset one environment and play exactly these actions; return all observations."""


@runtime_checkable
class Posable(Protocol):
    def pose(self, env: int, step: int, pose: Array, obs: Array) -> Array:
        """Set one environment's qpos, qvel and any goal, as at ``step``."""


@runtime_checkable
class HasRows(Protocol):
    def rows(self) -> Array:
        """Each environment's whole state, as a row of numbers."""


@runtime_checkable
class HasArm(Protocol):
    def last_positions(self) -> Array:
        """Where the hand, the object and the goal truly were after the last step: (envs, 3, 3)."""

    def draws(self) -> Array | None:
        """A row of what each episode drew from ``vary``, if anything varies."""


@runtime_checkable
class HasCameras(Protocol):
    def frames(self, camera: Camera | None = None, envs: ArrayLike | None = None) -> Arrays:
        """Each of the camera's channels, for all environments or for ``envs``."""


@runtime_checkable
class HasWindow(Protocol):
    def show(self) -> None:
        """Draw the first environment in a window."""


_REFUSALS: dict[Any, str] = {
    Branching: "only a native pool can copy one environment or roll sequences out",
    Resumable: "only a native pool can enter an episode from a stored state",
    HasFastPhysics: "only a native pool has fast physics",
    Replayable: "only a Gymnasium or UR5 pool can replay an episode from its seed",
    Posable: "only in a Gymnasium pool are qpos and qvel the whole state, so store seeds",
    HasRows: "only a native or UR5 pool keeps its states as rows",
    HasArm: "only a Meta-World pool knows the hand, the object and what an episode drew",
    HasCameras: "only Meta-World and the UR5 have our cameras, and `handiwork video` draws others",
    HasWindow: "only a Meta-World or UR5 pool can open a window",
}
ABILITY_OF = {name: kind for kind in _REFUSALS for name in vars(kind) if name[0] != "_"}


class MissingAbilityError(InputError, AttributeError):
    """An `AttributeError` too, so that ``hasattr`` and ``isinstance`` still say no."""

    @classmethod
    def of(cls, pool: Any, ability: Any) -> "MissingAbilityError":
        spec = pool.settings
        return cls(f"{_REFUSALS[ability]}; this is a {spec.sim} pool of {spec.suite.name}")


def require(pool: Any, ability: Callable[..., Ability]) -> Ability:
    """The pool itself, if it has one of the protocols above."""
    if not isinstance(pool, ability):  # type: ignore[arg-type]
        raise MissingAbilityError.of(pool, ability)
    return pool
