"""Bowl: bring a cube to a bowl."""

import numpy as np

from handiwork.sim.pool import Floats, Ints
from handiwork.sim.ur5.names import EPISODE_STEPS
from handiwork.sim.ur5.scene import (
    BOWL,
    GAP,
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

_CUBE = Prop("cube", "cube", 0.5, 1.0, (0.04, 0.065), 0.2, "0.85 0.2 0.15 1")
_GRASP_HEIGHT = 0.03
_HOVER_HEIGHT = _GRASP_HEIGHT + 0.08
_RISE_HEIGHT = _GRASP_HEIGHT + 0.11
_MARGIN = 0.05  # of the workspace, in which nothing is put


def _clearance(scales: Floats) -> float:
    """The cube's corners, and the open fingers beside it, keep 3 cm from the bowl."""
    return float(BOWL.radius * scales[0] + 0.055 + 0.03)


class Bowl(Scene):
    title = "Bowl"
    episode_steps = EPISODE_STEPS["Bowl"]
    props = (BOWL, _CUBE)
    skills = ("grasp", "lift", "go to the bowl", "go to the cube")
    order = (3, 0, 1, 2)
    timescales = (30, 25, 75, 75)
    action_space = "tool_lin"
    speed, turn_speed = 0.1, 0.5
    workspace = np.array([[0.25, -0.3, 0.03], [0.8, 0.3, 0.3]])
    upright = np.array([[0.0, -1.0, 0.0], [-1.0, 0.0, 0.0], [0.0, 0.0, -1.0]])
    posture = (-0.28, -1.39, 1.59, -1.77, -1.57, -0.28)
    arm_size = 7

    def layout(self, rng: np.random.Generator, scales: Floats) -> Layout:
        low, high = self.workspace[0] + _MARGIN, self.workspace[1] - _MARGIN
        while apart(*(places := rng.uniform(low[:2], high[:2], (2, 2)))) < _clearance(scales):
            pass
        return Layout(rng.uniform((*low[:2], 0.1), high), places, np.zeros(2))

    def observe(self, world: World) -> Floats:
        bowl, cube = world.places.swapaxes(0, 1)
        arm = world.tool, world.twist[:, :3], world.gap[:, None]
        return np.hstack([*arm, cube, bowl, cube - world.tool, bowl - world.tool])

    def judge(self, world: World) -> tuple[Mask, Mask]:
        bowl, cube = world.places.swapaxes(0, 1)
        top = cube[:, 2] + world.scales[:, 1] / 2
        return (apart(cube, bowl) < 0.04) & (top > bowl[:, 2] - 0.02), np.zeros(len(top), bool)

    def plans(self, obs: Floats, late: Mask) -> list[Plan]:
        tool, cube, bowl, is_open = obs[:, TOOL], obs[:, 7:10], obs[:, 10:13], obs[:, GAP] > 0.95
        to_cube, to_bowl = apart(tool, cube), apart(tool, bowl)
        above = np.minimum(to_cube, to_bowl) < 0.01
        holding = ~is_open & (obs[:, GAP] > 0.3) & (np.linalg.norm(cube - tool, axis=1) < 0.035)

        def hovering(thing: Floats, place: Floats) -> Plan:
            place = at_height(place, _HOVER_HEIGHT)
            arrived = np.linalg.norm(place - tool, axis=1) < 0.015
            # From down among the things, a straight way would knock them about.
            return Plan((thing[:, 2] < 0.1) & (tool[:, 2] > 0.07), place, is_open | arrived)

        nearest = np.where((to_cube < to_bowl)[:, None], cube, bowl)
        return [
            grasping(obs, nearest, _GRASP_HEIGHT, holding, above),
            Plan(above, at_height(tool, _RISE_HEIGHT), is_open),
            hovering(bowl, bowl),
            hovering(cube, np.where(holding[:, None], tool, cube)),
        ]

    def rehearsal(self, rng: np.random.Generator) -> list[int]:
        """Two hovers, of which the second is mostly over the cube, and then the solution's end."""
        return [int(rng.choice((2, 3))), int(rng.choice((2, 3), p=(0.15, 0.85))), 0, 1, 2]


class PerturbedBowl(Bowl):
    """With an even seed the cube is moved as the gripper sinks to it; with an odd one, dropped."""

    notes = 1  # whether that has happened

    def perturbations(self, world: World, seeds: Ints) -> list[tuple[int, int, Floats]]:
        (bowl, cube), found = world.places.swapaxes(0, 1), []
        sinking = (apart(world.tool, cube) < 0.03) & (world.tool[:, 2] < 0.09)
        due = np.where(seeds % 2, cube[:, 2] > 0.1, sinking) & (world.notes[:, 0] == 0)
        low, high = self.workspace[0, :2] + _MARGIN, self.workspace[1, :2] - _MARGIN
        for env in np.flatnonzero(due).tolist():
            places = np.random.default_rng([seeds[env], 1]).uniform(low, high, (400, 2))
            places = places[apart(places, bowl[env]) > _clearance(world.scales[env])]
            metres = 0.08 if seeds[env] % 2 else 0.15
            found.append((env, 1, places[np.abs(apart(places, cube[env]) - metres).argmin()]))
        world.notes[due] = 1.0
        return found
