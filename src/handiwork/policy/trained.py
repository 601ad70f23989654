"""What policies with weights have in common: a file, which names their kind."""

import copy
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from handiwork import registry
from handiwork.errors import HandiworkError, InputError
from handiwork.files import Arrays, save_arrays
from handiwork.policy.interface import Policy
from handiwork.settings import Location
from handiwork.sim.arms import Arm


class TrainedPolicy(Policy):
    """The base of every kind of policy that can be stored. Defining a subclass registers it."""

    kind: ClassVar[str]  # the name that its files carry
    arm: Arm | None = Arm()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        registry.note_policy_kind(cls)

    @abstractmethod
    def header(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """The weights, by name."""

    @classmethod
    @abstractmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        """The policy that gave this `header` and these `arrays`."""

    def with_arm(self, arm: Arm) -> Self:
        """This policy, marked as one for that arm. No kind of policy needs to see to this."""
        if arm.shown() == self.arm:
            return self
        vars(marked := copy.copy(self))["arm"] = arm.shown()
        return marked

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays().values())

    def stored_header(self) -> dict[str, Any]:
        own = self.header()
        if taken := own.keys() & {"kind", "version", "policy", "robot_arm"}:
            raise InputError(f"{type(self).__name__}.header() cannot use the key {taken.pop()!r}")
        arm = {"robot_arm": self.arm._asdict()} if self.arm and self.arm.suffix else {}
        return {"policy": self.kind} | arm | own

    def save(self, path: str | Path) -> None:
        path = Location().check("a policy's file", path)
        save_arrays(path, "policy", self.stored_header(), self.arrays())


def restored(header: dict[str, Any], arrays: Arrays, source: object) -> TrainedPolicy:
    """The policy of whichever kind ``header`` names. ``source`` is for messages."""
    kind = registry.policy_kind(str(header.get("policy")), source)
    try:
        arm = Arm(**header.get("robot_arm", {}))
        policy: TrainedPolicy = kind.from_stored(header, arrays).with_arm(arm)
    except UnknownArchitectureError:
        raise InputError(f"{source} has an unknown architecture; upgrade handiwork") from None
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{source} is damaged: {error}") from error
    if not policy.is_finite():
        raise InputError(f"{source} is damaged: its weights hold NaN or infinity")
    return policy


class UnknownArchitectureError(HandiworkError):
    """A later release changed the networks of a built-in kind."""


def check_shapes(arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> None:
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise ValueError("its weights do not fit its architecture")
