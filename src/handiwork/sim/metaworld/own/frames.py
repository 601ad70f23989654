"""What a user's functions are given: Meta-World's `Frame`, and the values that the file names."""

from collections import namedtuple
from collections.abc import Sequence
from dataclasses import make_dataclass
from typing import Any

from handiwork.sim.metaworld.extra_values import Layout
from handiwork.sim.metaworld.frame import Frame, Vec
from handiwork.sim.pool import Floats

STEP_SECONDS = 0.0125
SETTLING_STEPS = 50  # that a stock reset simulates
PAD_CONTACTS = 2  # come before the file's own, and decide `touching`

MORE = ("step", "hand_quat", "objects", "quats", "contacts", "state")
OwnFrame: Any = namedtuple("Frame", (*Frame._fields, *MORE))  # type: ignore[misc]


class FrameTypes:
    """The classes of one task's frames."""

    def __init__(self, objects: Sequence[str], contacts: Sequence[str], state: Sequence[str]):
        # A body whose name is no identifier is still there by its index.
        self.objects: Any = namedtuple("Objects", objects, rename=True)  # type: ignore[misc]
        self.quats: Any = namedtuple("Quats", objects, rename=True)  # type: ignore[misc]
        self.contacts: Any = namedtuple("Contacts", contacts)  # type: ignore[misc]
        self.state = make_dataclass("State", state, slots=True)

    def names(self, kind: str) -> list[str]:
        """The attributes of the class with that name, if it is one of a frame's."""
        hidden = {"marks", "anchor", "obj_first", "extras"}
        tuples = OwnFrame, Vec, self.objects, self.quats, self.contacts
        known = {one.__name__: one._fields for one in tuples}
        known |= dict.fromkeys(("State", "Record"), self.state.__slots__)  # type: ignore[attr-defined]
        return [name for name in known.get(kind, ()) if name not in hidden]

    def frame(self, base: Frame, values: Floats, at: Layout) -> Any:
        """In plain Python. `compiling` builds the same."""
        forces = values[at.forces].tolist()
        build: Any = OwnFrame
        return build(
            *base._replace(touching=min(forces[:PAD_CONTACTS]) > 0.0),
            round(values[0] / STEP_SECONDS) - SETTLING_STEPS,
            tuple(values[at.hand_quat].tolist()),
            self.objects._make(map(Vec._make, values[at.positions].reshape(-1, 3).tolist())),
            self.quats._make(map(tuple, values[at.quats].reshape(-1, 4).tolist())),
            self.contacts._make(forces[PAD_CONTACTS:]),
            self.state(*values[at.state_before].tolist()),
        )
