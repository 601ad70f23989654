"""SimplePour and Salad: empty one or two containers into a bowl, with the gripper held level."""

from typing import NamedTuple

import numpy as np

from handiwork.sim.pool import Floats
from handiwork.sim.ur5.names import EPISODE_STEPS
from handiwork.sim.ur5.scene import (
    BOWL,
    DROP_RADIUS,
    GAP,
    TILT,
    TOOL,
    Layout,
    Mask,
    Plan,
    Prop,
    Scene,
    World,
    apart,
    at_height,
    grasping,
)

_BOTTLE = Prop("bottle", "container", 0.115, 0.58, (0.20, 0.26), 0.15, "0.2 0.55 0.3 1")
_CUP = Prop("cup", "container", 0.125, 0.47, (0.20, 0.26), 0.15, "0.2 0.4 0.8 1")
_GRASP_HEIGHT = 0.055
_HOVER_HEIGHT = _GRASP_HEIGHT + 0.17
_LIFT_HEIGHT = _GRASP_HEIGHT + 0.14
_POUR_TILT = np.radians(120)
_POUR_OFFSET = 0.07  # from the bowl's centre, along y
_CLEARANCE = 0.18  # the same, for a container on the table: the gripper must fit beside the bowl


class _Stage(NamedTuple):
    """How far the work on the nearest container has come."""

    container: Floats
    bowl: Floats
    holding: Mask
    lifted: Mask
    side: Floats  # of the bowl, along y: 1 or -1


class _Pouring(Scene):
    action_space = "tool_lin_ori"
    workspace = np.array([[0.45, -0.35, 0.05], [0.8, 0.35, 0.35]])
    upright = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
    posture = (-0.25, -1.4, 1.85, -0.45, 1.32, 3.14)
    arm_size = 9

    def __init__(self, drops: int, *containers: Prop) -> None:
        self.title = type(self).__name__ + "NoDrops" * (not drops)
        self.episode_steps = EPISODE_STEPS[type(self).__name__]
        self.props = (BOWL, *(container._replace(drops=drops) for container in containers))
        self.notes = len(containers)  # for how many steps each has been empty
        self._drops = drops
        self._heights = np.array([container.height for container in containers])

    def judge(self, world: World) -> tuple[Mask, Mask]:
        bowl, containers = world.places[:, :1], world.places[:, 1:]
        rim, ups = BOWL.radius * world.scales[:, :1], _ups(world.quats[:, 1:])
        if self._drops:
            over, heights = apart(world.drops, bowl) < rim, world.drops[..., 2]
            inside = over & (heights < BOWL.height * world.scales[:, :1])
            emptied = inside.reshape(len(inside), -1, self._drops).all(axis=2)
            kept = (apart(world.drops[:, :, None], containers[:, None]) < 0.03).any(axis=2)
            spilt = ~over & ~kept & (heights < DROP_RADIUS + 0.003)
        else:
            mouths = containers + ups * (self._heights * world.scales[:, 1:])[..., None] / 2
            tipped, over = ups[..., 2] < 0.0, apart(mouths, bowl) < rim
            emptied = (world.notes > 0) | (tipped & over)
            spilt = tipped & ~emptied
        world.notes[:] = emptied * (world.notes + 1)
        fallen = (ups[..., 2] < 0.5) & (containers[..., 2] < 0.04)
        failed = np.any(np.hstack([spilt, fallen]), axis=1)
        return (world.notes.min(axis=1) >= 2) & ~failed, np.asarray(failed)

    def _layout(self, rng: np.random.Generator, across: list[float]) -> Layout:
        tool = rng.uniform((0.5, -0.25, 0.2), (0.75, 0.25, 0.3))
        places = np.column_stack([rng.uniform(0.55, 0.75, len(across)), across])
        return Layout(tool, places, rng.uniform(-np.pi, np.pi, len(across)))

    def _arm(self, world: World) -> list[Floats]:
        tilt = np.arctan2(-world.turn[:, 2, 0], -world.turn[:, 1, 0])  # about the table's x
        gap_and_tilt = np.column_stack([world.gap, tilt, world.twist[:, 3]])
        return [world.tool, world.twist[:, :3], gap_and_tilt]

    def _stage(self, obs: Floats, container: Floats, bowl: Floats) -> _Stage:
        tool = obs[:, TOOL]
        holding = _holding(tool, obs[:, GAP], container)
        lifted = holding & (tool[:, 2] > _LIFT_HEIGHT - 0.03)
        return _Stage(container, bowl, holding, lifted, np.where(tool[:, 1] > bowl[:, 1], 1, -1))

    def _approach(self, obs: Floats, stage: _Stage, container: Floats) -> Plan:
        tool = obs[:, TOOL]
        # From beside a container, the way leads up first.
        clear = np.clip((tool[:, 2:] - 0.14) / 0.04, 0.0, 1.0) ** 3
        return Plan(
            ~stage.holding, at_height(tool + clear * (container - tool), _HOVER_HEIGHT), True
        )

    def _fetching(self, obs: Floats, stage: _Stage) -> list[Plan]:
        """Grasp, lift and carry."""
        tool = obs[:, TOOL]
        above = ~stage.holding & (apart(tool, stage.container) < 0.03)
        return [
            grasping(obs, stage.container, _GRASP_HEIGHT, stage.holding, above),
            Plan(stage.holding & ~stage.lifted, at_height(tool, _LIFT_HEIGHT), False),
            Plan(stage.lifted, _beside(stage, _POUR_OFFSET, _LIFT_HEIGHT), False),
        ]


class SimplePour(_Pouring):
    skills = ("go to the bottle", "grasp", "lift", "carry to the bowl", "tilt")
    order = (0, 1, 2, 3, 4)
    timescales = (90, 45, 35, 80, 65)
    speed, turn_speed = 0.075, 0.5

    def __init__(self, drops: bool) -> None:
        super().__init__(5 * drops, _BOTTLE)

    def layout(self, rng: np.random.Generator, scales: Floats) -> Layout:
        while np.ptp(across := rng.uniform(-0.25, 0.25, 2)) < _CLEARANCE:
            pass
        return self._layout(rng, across.tolist())

    def observe(self, world: World) -> Floats:
        offsets = world.places - world.tool[:, None]
        drops = (world.drops - world.places[:, :1]).reshape(len(offsets), -1)
        standing = _ups(world.quats[:, 1])[:, 2:]
        return np.hstack([*self._arm(world), offsets[:, 1], offsets[:, 0], standing, drops])

    def plans(self, obs: Floats, late: Mask) -> list[Plan]:
        tool = obs[:, TOOL]
        stage = self._stage(obs, tool + obs[:, 9:12], tool + obs[:, 12:15])
        tilting = Plan(stage.lifted, tool, False, stage.side * _POUR_TILT)
        return [self._approach(obs, stage, stage.container), *self._fetching(obs, stage), tilting]

    def rehearsal(self, rng: np.random.Generator) -> list[int]:
        return list(self.order)


class Salad(_Pouring):
    skills = (
        *("grasp", "lift", "carry to the bowl", "pour", "set down"),
        *("go to the bottle", "go to the cup"),
    )
    order = (5, 0, 1, 2, 3, 4, 6, 0, 1, 2, 3)
    timescales = (40, 28, 40, 80, 50, 80, 80)
    speed, turn_speed = 0.1, 0.8
    turning_back = (3, 42)

    def __init__(self, drops: bool) -> None:
        super().__init__(3 * drops, _BOTTLE, _CUP)

    def layout(self, rng: np.random.Generator, scales: Floats) -> Layout:
        """Each container has a side of the bowl, so there is always room to set it down."""
        bowl, (left, right) = rng.uniform(-0.05, 0.05), rng.uniform(_CLEARANCE, 0.26, 2)
        return self._layout(rng, [bowl, bowl - left, bowl + right])

    def observe(self, world: World) -> Floats:
        count, offsets = len(world.tool), world.places - world.tool[:, None]
        holding = _holding(world.tool[:, None], world.gap[:, None], world.places[:, 1:])
        arm = [*self._arm(world), world.twist[:, 4:], world.turn[:, :, 2], world.joints]
        bowl = world.places[:, 0], offsets[:, 0], BOWL.radius * world.scales[:, :1]
        progress = holding, world.notes > 0, (world.notes > 0).mean(axis=1, keepdims=True)
        each = np.concatenate([world.places, world.quats, offsets], axis=2)[:, 1:]
        drops = (world.drops - world.places[:, :1]).reshape(count, -1)
        return np.hstack([*arm, *bowl, *progress, each.reshape(count, -1), drops])

    def plans(self, obs: Floats, late: Mask) -> list[Plan]:
        tool, bottle, cup = obs[:, TOOL], obs[:, 32:35], obs[:, 42:45]
        nearest = np.where((apart(tool, bottle) < apart(tool, cup))[:, None], bottle, cup)
        stage = self._stage(obs, nearest, obs[:, 20:23])
        pouring = Plan(stage.lifted, tool, False, ~late * stage.side * _POUR_TILT, late)
        spot = _beside(stage, _CLEARANCE + 0.01, _GRASP_HEIGHT)
        off = np.maximum(apart(tool, spot) - 0.02, 0.0) + 0.1 * np.abs(obs[:, TILT])
        spot[:, 2] = np.clip(_GRASP_HEIGHT + 2.5 * off, _GRASP_HEIGHT, _LIFT_HEIGHT)
        down = tool[:, 2] < _GRASP_HEIGHT + 0.006
        # Once down, it stays there: to move on would drag or topple the container.
        spot = np.where(down[:, None], at_height(tool, _GRASP_HEIGHT), spot)
        return [
            *self._fetching(obs, stage),
            pouring,
            Plan(stage.holding, spot, down),
            *(self._approach(obs, stage, container) for container in (bottle, cup)),
        ]

    def rehearsal(self, rng: np.random.Generator) -> list[int]:
        """Either container first, at times after a look at the other."""
        first, second = rng.permutation((5, 6)).tolist()
        detour = [second] * int(rng.random() < 0.3)
        return [*detour, first, 0, 1, 2, 3, 4, second, 0, 1, 2, 3]


def _ups(quats: Floats) -> Floats:
    """Where each body's own z points."""
    w, x, y, z = np.moveaxis(quats, -1, 0)
    return np.stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)], axis=-1)


def _holding(tool: Floats, gap: Floats, container: Floats) -> Mask:
    return (gap > 0.3) & (gap < 0.9) & (np.linalg.norm(container - tool, axis=-1) < 0.045)


def _beside(stage: _Stage, offset: float, height: float) -> Floats:
    place = at_height(stage.bowl, height)
    place[:, 1] += stage.side * offset
    return place
