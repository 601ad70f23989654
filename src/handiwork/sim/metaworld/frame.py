"""What a task is: the things it observes, and a function from one `Frame` to an `Outcome`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

MAX_MARKS = 5


class Vec(NamedTuple):
    x: float
    y: float
    z: float


class Frame(NamedTuple):
    """All that a reward may read after a step. Positions are in metres, in the world's frame."""

    hand: Vec  # the wrist, as observed
    opening: float  # the gap between the fingers, from 0 to 1
    tcp: Vec  # midway between the fingertips
    left_pad: Vec
    right_pad: Vec
    grip: float  # the fourth action, a float32 value, unclipped
    obj: Vec
    quat: tuple[float, float, float, float]  # the object's orientation, as observed
    second_obj: Vec
    touching: bool  # both pads press on `Task.held`
    joint: float  # the position of `Task.joint`
    marks: tuple[Vec, Vec, Vec, Vec, Vec]  # the positions of `Task.marks`
    target: Vec
    obj_start: Vec
    tcp_start: Vec
    anchor: Vec  # `Task.anchor` as the reset left it; a scalar fills all three
    obj_first: Vec  # the object after the episode's first step
    extras: int  # the address of the values that `ExtraValues` lays out


class Outcome(NamedTuple):
    """The reward and the benchmark's ``info`` values, in the order of ``INFO_KEYS``."""

    reward: float
    success: float
    near_object: float
    grasp_success: float
    grasp_reward: float
    in_place_reward: float
    obj_to_target: float


@dataclass(frozen=True)
class Part:
    """A named element of the scene; its position is read with ``offset`` added."""

    kind: Literal["body", "site", "geom"]
    name: str
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)


def body(name: str, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Part:
    return Part("body", name, (x, y, z))


def site(name: str, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Part:
    return Part("site", name, (x, y, z))


def geom(name: str) -> Part:
    return Part("geom", name)


@dataclass(frozen=True)
class Observed:
    """An observed object. The benchmark reports orientation in one of three ways."""

    position: Part
    wxyz: str | None = None  # this body's quaternion, as MuJoCo keeps it
    xyzw: Part | None = None  # this part's rotation matrix, converted as SciPy does
    fixed: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Task:
    reward: Callable[..., Outcome]  # of a `Frame`
    obj: Observed
    second_obj: Observed | None = None
    held: str | None = None  # a geom
    joint: str | None = None
    marks: tuple[Part, ...] = ()
    anchor: str | None = None  # an attribute of the stock environment
    swing: float = 0.0  # the observed point circles `obj` at this radius as `joint` turns

    def geoms(self) -> set[str]:
        """The geoms that must stay in the scene even if nothing collides with them."""
        observed = [each for each in (self.obj, self.second_obj) if each]
        parts = [*self.marks, *(part for each in observed for part in (each.position, each.xyzw))]
        names = {part.name for part in parts if part and part.kind == "geom"}
        return names | ({self.held} if self.held else set())
