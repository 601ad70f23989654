"""What a scene is: things on a table, a rule for success, and scripted skills."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.pool import Floats, Ints

Mask = NDArray[np.bool_]

STEP_SECONDS = 0.1
STROKE = 0.085  # metres between the open fingers
DROP_RADIUS = 0.009
FOVY = 60.0  # of the cameras, in degrees
WALL = 4  # in a segmentation, after the sky, the table, the arm and the gripper
SUCCESS_REWARD = 10.0
ACTION_SIZES = {"tool_lin": 4, "tool_lin_ori": 7}  # the gripper, then linear and angular velocity

# Every observation starts with the arm's own state. The tilt and its rate follow where it pours.
TOOL, GAP, TILT = slice(0, 3), 6, 7  # the velocity lies between the first two


class Prop(NamedTuple):
    """A loose thing, whose lengths each episode multiplies by a scale. Its place is its centre."""

    name: str
    shape: str  # cube, bowl or container
    radius: float  # at the top
    height: float
    scales: tuple[float, float]
    mass: float
    colour: str
    drops: int = 0


BOWL = Prop("bowl", "bowl", 0.38, 0.25, (0.20, 0.26), 1.0, "0.93 0.9 0.82 1")


class Layout(NamedTuple):
    tool: Floats
    places: Floats  # (props, 2)
    yaws: Floats


class World(NamedTuple):
    """Everything that is true of some episodes, each with a row."""

    tool: Floats
    turn: Floats  # the tool's rotation matrix
    twist: Floats  # its linear and angular velocity
    gap: Floats  # between the fingers, as a share of the stroke
    joints: Floats
    places: Floats  # (n, props, 3)
    quats: Floats
    scales: Floats
    drops: Floats  # (n, drops, 3)
    notes: Floats  # what the scene remembers, and may write to


class Plan(NamedTuple):
    """What a scripted skill wants now, given nothing but the state."""

    ready: Any  # its precondition
    place: Floats
    opens: Any
    tilt: Any = 0.0
    final: Any = True  # reaching this pose ends the skill


class Scene(ABC):
    title: str
    episode_steps: int  # the official limit
    props: tuple[Prop, ...]
    skills: tuple[str, ...]
    order: tuple[int, ...]  # the skills that solve it
    timescales: tuple[int, ...]  # steps that are enough for each skill
    action_space: str
    speed: float  # the limit, in metres a second
    turn_speed: float  # in radians a second
    workspace: Floats  # the lowest and the highest corner
    upright: Floats  # the tool's rotation matrix at the start
    posture: tuple[float, ...]  # joint angles near those of any start
    arm_size: int  # how many of an observation's first values are the arm's own
    notes = 0
    turning_back: tuple[int, int] | None = None  # a skill, and the step at which it reverses

    @abstractmethod
    def layout(self, rng: np.random.Generator, scales: Floats) -> Layout: ...

    @abstractmethod
    def observe(self, world: World) -> Floats: ...

    @abstractmethod
    def judge(self, world: World) -> tuple[Mask, Mask]:
        """After a step: which episodes have succeeded, and which have failed for good."""

    @abstractmethod
    def plans(self, obs: Floats, late: Mask) -> list[Plan]:
        """Each skill's. ``late`` holds where the skill under way is past `turning_back`."""

    @abstractmethod
    def rehearsal(self, rng: np.random.Generator) -> list[int]:
        """Skills for one demonstration, which shows each of them from varied starts."""

    def perturbations(self, world: World, seeds: Ints) -> list[tuple[int, int, Floats]]:
        """After a step: each episode in which a prop is put on the table, that prop, and where."""
        return []


def at_height(places: Floats, heights: Any) -> Floats:
    moved = places.copy()
    moved[:, 2] = heights
    return moved


def apart(a: Floats, b: Floats) -> Floats:
    """Horizontal distances."""
    return np.hypot(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1])


def grasping(obs: Floats, thing: Floats, height: float, holding: Mask, ready: Any) -> Plan:
    """Centre on a thing, sink around it to ``height``, and close."""
    tool = obs[:, TOOL]
    off = apart(tool, thing)
    # Until it is centred, the gripper keeps its fingers clear of the thing's top.
    lowest = np.minimum(height + 10.0 * np.maximum(off - 0.008, 0.0), tool[:, 2])
    place = at_height(np.where(holding[:, None], tool, thing), np.maximum(lowest, height))
    arrived = (off < 0.015) & (tool[:, 2] < height + 0.008)
    return Plan(ready, place, ~(arrived | holding))
