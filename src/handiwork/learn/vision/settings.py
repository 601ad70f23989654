"""How a state estimator learns. An algorithm's config makes these settings from its flags."""

import math
from typing import NamedTuple

import numpy as np

from handiwork.errors import InputError
from handiwork.policy.vision.views import VIEWS
from handiwork.settings import OneOf
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Ints
from handiwork.sim.suites import Suite

CAMERA_NAME = OneOf(tuple(VIEWS))
GOALS = 400  # to train on for each task; an estimator would memorise fifty
_SECOND_CAMERA_EVERY = 4  # environments
_BYTES_BESIDE_A_FRAME = 5_000  # its pose and observation, and their copies in a checkpoint


class Vision(NamedTuple):
    cameras: tuple[Camera, ...]
    frame_skip: int = 1
    capacity: int = 40_000  # frames
    replay_ratio: float = 8.0  # frames sampled for each action
    batch: int = 64
    rate_share: float = 0.75  # of the actor's learning rate
    spliced_share: float = 0.25

    def envs(self, count: int) -> list[Ints]:
        """Those that each camera sees."""
        second = np.arange(count) % _SECOND_CAMERA_EVERY == 1
        if len(self.cameras) == 1:
            return [np.arange(count)]
        if count < 2:
            raise InputError("a second camera needs two environments at least")
        return [np.flatnonzero(~second), np.flatnonzero(second)]

    def memory(self) -> int:
        """Bytes, once the frame buffers are full."""
        pixels = max(math.prod(camera.window[2:]) for camera in self.cameras)
        return self.capacity * (3 * pixels + _BYTES_BESIDE_A_FRAME)


def check_has_cameras(suite: Suite) -> None:
    if not suite.spec.cameras:
        raise InputError(f"a camera is for Meta-World's tasks and your own, not {suite.name}")
