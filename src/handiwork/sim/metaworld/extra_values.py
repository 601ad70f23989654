"""What an episode reads, observes and remembers beyond Meta-World's own values.

After each step they lie in one array: the clock, the hand's quaternion, the objects' positions and
quaternions, the contact forces, and the task's state before the step and after it. A row ends with
what must last: the wrist's angles under pose control, and then that state.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import carray

from handiwork.sim.jit import compilable, pointer
from handiwork.sim.metaworld.capi import CONTACT, DATA
from handiwork.sim.metaworld.sensing import doubles
from handiwork.sim.pool import Floats

ANGLES = 3


class Layout(NamedTuple):
    time: slice
    hand_quat: slice
    positions: slice
    quats: slice
    forces: slice
    state_before: slice
    state: slice


@dataclass(frozen=True)
class ExtraValues:
    pose: bool
    objects: tuple[str, ...] = ()
    contacts: tuple[tuple[str, str], ...] = ()  # of two bodies, each with those inside it
    state: tuple[float, ...] = ()  # at the start
    observed: tuple[int, ...] = ()  # among the state

    @property
    def needed(self) -> bool:
        return self.pose or bool(self.objects)

    @cached_property
    def layout(self) -> Layout:
        objects, state = len(self.objects), len(self.state)
        sizes = 0, 1, 4, 3 * objects, 4 * objects, len(self.contacts), state, state
        return Layout._make(slice(*edges) for edges in pairwise(accumulate(sizes)))

    @cached_property
    def shown(self) -> list[int]:
        """Which of the values follow the 39 in an observation."""
        at = Layout._make(list(range(part.start, part.stop)) for part in self.layout)
        shown: Any = at.hand_quat if self.pose else []
        for index in range(2, len(self.objects)):
            shown += at.positions[3 * index :][:3] + at.quats[4 * index :][:4]  # type: ignore[index]
        return [*shown, *(self.layout.state.start + index for index in self.observed)]

    @property
    def first_tail(self) -> Floats:
        """How a row ends at an episode's start."""
        return np.array([*[0.0] * ANGLES * self.pose, *self.state])

    def views(self, data: Any) -> list[Floats]:
        """MuJoCo's own arrays with the values between the clock and the forces."""
        bodies = [data.body(name) for name in self.objects]
        return [data.body("hand").xquat, *(b.xpos for b in bodies), *(b.xquat for b in bodies)]

    def members(self, model: Any) -> Any:
        """Of shape (contacts, 2, geoms): whether a geom is on that side of that contact."""
        found = np.zeros((len(self.contacts), 2, model.nbody), np.uint8)
        for sides, names in zip(found, self.contacts, strict=True):
            for inside, name in zip(sides, names, strict=True):
                inside[first := model.body(name).id] = 1
                for body in range(first + 1, model.nbody):
                    inside[body] = inside[model.body_parentid[body]]
        return np.ascontiguousarray(found[..., model.geom_bodyid])

    def read(self, data: Any, members: Any, state: Floats) -> Floats:
        """All the values, in plain Python. `gather` gives the same."""
        geoms, address = data.contact.geom, data.contact.efc_address
        pressed = (address >= 0) & (geoms >= 0).all(axis=1)
        sides = members[..., geoms[pressed]]
        between = sides[:, 0, :, 0] & sides[:, 1, :, 1] | sides[:, 0, :, 1] & sides[:, 1, :, 0]
        forces = between @ data.efc_force[address[pressed]]
        return np.concatenate([[data.time], *self.views(data), forces, state, state])


@compilable
def gather(local: Any, state: Any) -> None:
    """Fill a thread's array of the values."""
    data, values = carray(pointer(local.data), 1, DATA)[0], doubles(local.values, local.value_count)
    values[0], at = data.time, 1
    for address in carray(pointer(local.views), local.view_count, np.intp):
        values[at], at = doubles(address, 1)[0], at + 1
    members = carray(pointer(local.members), (local.contact_count, 2, local.geom_count), np.uint8)
    for index in range(local.contact_count):
        force = 0.0
        for contact in carray(pointer(data.contact), data.ncon, CONTACT):
            a, b = contact.geom1, contact.geom2
            if min(a, b, contact.efc_address) >= 0 and (
                members[index, 0, a] & members[index, 1, b]
                | members[index, 0, b] & members[index, 1, a]
            ):
                force += doubles(data.efc_force, data.nefc)[contact.efc_address]
        values[at], at = force, at + 1
    for index in range(len(state)):
        values[at + index] = values[at + len(state) + index] = state[index]


@compilable
def publish(local: Any, state: Any, obs: Any) -> None:
    """After the reward: keep the state, and fill the observation's values past the 39."""
    values = doubles(local.values, local.value_count)
    for index in range(len(state)):
        state[index] = values[local.value_count - len(state) + index]
    shown = carray(pointer(local.shown), local.shown_count, np.int64)
    for index in range(len(obs)):
        obs[index] = values[shown[index]] if index < len(shown) else 0.0
