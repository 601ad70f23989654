"""The part of each camera's frame that a policy looks at, and how it is stored and drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from handiwork.policy.interface import Images
from handiwork.sim.abilities import HasCameras, require
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Ints, Pool

KINITRO = "corner"  # the camera of a V2 evaluator


def _view(name: str, size: int, crop: tuple[int, ...] | None = None) -> Camera:
    return Camera(name, size, samples=min(480 // size, 3), crop=crop, shadows=True)


# Each crop holds the objects and goals of MT50. Sides are whole cells of the networks.
VIEWS = {
    "corner": _view("corner", 160, (48, 36, 72, 88)),
    "corner2": _view("corner2", 240, (88, 80, 88, 88)),
    "corner3": _view("corner3", 160, (24, 40, 88, 80)),
    "corner4": _view("corner4", 160, (44, 48, 80, 96)),
    "topview": _view("topview", 160, (8, 32, 96, 112)),
    "overview": _view("overview", 96),
    "behindGripper": _view("behindGripper", 80),
    "gripperPOV": _view("gripperPOV", 64),
}
VIEWS["lerobot"] = VIEWS["corner4"]  # that protocol moves corner2 to where corner4 is

_STORED = (
    *("name", "size", "channels", "mode", "position", "look_at", "fovy"),
    *("markers", "shadows", "upright", "samples", "crop"),
)


def stored_camera(camera: Camera) -> dict[str, Any]:
    return {key: getattr(camera, key) for key in _STORED}


def restored_camera(stored: dict[str, Any]) -> Camera:
    return Camera(**{key: stored[key] for key in _STORED})


@dataclass(frozen=True)
class LazyFrames:
    """Stands in for the frames of ``envs``. They are drawn only if a policy looks at them."""

    pool: Pool
    camera: Camera
    envs: Ints

    def __array__(self, dtype: Any = None, copy: Any = None) -> Images:
        """An episode that has ended gets a blank frame."""
        frames, going = self.camera.blank(len(self.envs))["rgb"], ~self.pool.paused[self.envs]
        frames[going] = require(self.pool, HasCameras).frames(self.camera, self.envs[going])["rgb"]
        return np.asarray(frames, dtype)
