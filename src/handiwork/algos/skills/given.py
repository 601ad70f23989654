"""Observations that a user gives a skill policy, in place of the pool that it usually reads."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.policy.interface import as_numbers
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.ur5 import rows
from handiwork.sim.ur5.scene import ACTION_SIZES, Scene

SIDE = 240
_SHAPES = {"depth": (SIDE, SIDE), "rgb": (SIDE, SIDE, 3), "eye": (12,)}


@cache
def state_size(scene: Scene) -> int:
    return int(scene.observe(rows.world(scene, rows.start(scene, np.arange(1)))).shape[1])


def blank_frames(scene: Scene) -> Arrays:
    blank = {
        name: np.zeros(shape, "u1" if name == "rgb" else "f4") for name, shape in _SHAPES.items()
    }
    return blank | {"observation": np.zeros(scene.arm_size)}


def read_frames(observation: Any) -> tuple[Floats, Arrays]:
    """The arm's state, and the images with a leading axis. Of five views, the first counts."""
    keys = "observation", *_SHAPES
    if not isinstance(observation, Mapping) or not observation.keys() >= set(keys):
        raise InputError(
            f"this policy takes a dict with {', '.join(keys)}, as UR5-BowlCamEnv-v0 gives"
        )
    state, images = as_numbers(observation["observation"]), {}
    for name, shape in _SHAPES.items():
        array = np.asarray(observation[name])
        if array.shape == (*state.shape[:-1], 5, *shape):
            array = array.take(0, axis=state.ndim - 1)
        if array.shape != (wanted := (*state.shape[:-1], *shape)):
            raise InputError(f"{name} must have shape {wanted}, not {array.shape}")
        images[name] = array.reshape(-1, *shape)
    return state, images


class GivenStep:
    """Has what `SkillPolicy` asks of a pool."""

    def __init__(self, scene: Scene, images: Any, count: int) -> None:
        self.scene, self._images, self.paused = scene, images, np.zeros(count, bool)
        self.sizes = None, ACTION_SIZES[scene.action_space]

    def first_view(self, camera: Camera, envs: Ints) -> Arrays:
        """The given pixels that are nearest to those which this camera would draw."""
        top, left, height, width = camera.window
        centres = (top + np.arange(height) + 0.5, left + np.arange(width) + 0.5)
        down, across = ((own * SIDE / camera.size[0]).astype(np.int64) for own in centres)
        frames = {name: self._images[name][np.ix_(envs, down, across)] for name in camera.channels}
        return frames | {"eye": self._images["eye"][envs]}
