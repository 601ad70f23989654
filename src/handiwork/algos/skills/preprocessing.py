"""From a UR5 scene's frames to what a network sees: an image, or a map around the gripper."""

import math
from dataclasses import dataclass

import numpy as np

from handiwork.algos.skills.augmentation import Bytes, augmented
from handiwork.files import Arrays
from handiwork.policy.encoder import Float32s
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats
from handiwork.sim.ur5.scene import FOVY, GAP, TILT, TOOL

INPUT_TYPES = ("depth", "rgbd")
NEAREST, FARTHEST = 0.5, 2.0  # metres, which 0 and 255 stand for
ARM_FEATURES = 5
_METRES_PER_LEVEL = (FARTHEST - NEAREST) / 255
_IMAGE_SIDE, _CROPPED_SIDE = 240, 224
_MAP_SIDE, MAP_LAYERS = 24, 4
LEVELS_PER_LOG = 56.0  # a map holds this times the logarithm of one plus the area seen in a cell
# Cells are a centimetre wide under the gripper, and ever wider out to the map's reach.
_FOVEA, _REACH = 0.03, 0.65


@dataclass(frozen=True)
class Lens:
    """A ``map`` counts the points that the camera sees in cells around the gripper.

    It needs the camera's calibration and the arm's own place, as a real robot has them. That
    spares a small network from learning geometry, and from learning each skill anew at each place.
    """

    kind: str  # map or image
    input_type: str = "depth"

    @property
    def shape(self) -> tuple[int, int, int]:
        colours = 3 * (self.input_type == "rgbd")
        if self.kind == "map":
            return _MAP_SIDE, _MAP_SIDE, MAP_LAYERS + colours
        return _CROPPED_SIDE, _CROPPED_SIDE, 1 + colours

    def camera(self, augmentation: str = "none") -> Camera:
        channels = ["depth", *["rgb"] * (self.input_type == "rgbd")]
        channels += ["segmentation"] * (augmentation != "none")
        if self.kind == "map":  # the upper rows never show the table's near half
            return Camera(size=128, channels=tuple(channels), crop=(48, 4, 80, 120))
        return Camera(size=_IMAGE_SIDE, channels=tuple(channels))

    def take(
        self,
        frames: Arrays,
        arms: Floats,
        augmentation: str = "none",
        rng: np.random.Generator | None = None,
        clip_length: int = 1,
    ) -> Bytes:
        """Percepts (n, *`shape`). Each ``clip_length`` frames in a row are augmented alike."""
        levels = (frames["depth"] - np.float32(NEAREST)) / np.float32(_METRES_PER_LEVEL)
        pixels = np.clip(levels + np.float32(0.5), 0, 255, out=levels).astype(np.uint8)[..., None]
        if self.input_type == "rgbd":
            pixels = np.concatenate([pixels, frames["rgb"]], axis=3)
        clips = [slice(first, first + clip_length) for first in range(0, len(pixels), clip_length)]
        margin = _IMAGE_SIDE - _CROPPED_SIDE
        corners = np.full((len(clips), 2), margin // 2)
        if augmentation != "none":
            assert rng
            corners = rng.integers(margin + 1, size=corners.shape)
            for clip in clips:
                pixels[clip] = augmented(
                    augmentation, pixels[clip], frames["segmentation"][clip], rng
                )
        if self.kind == "map":
            return self._map(pixels, frames["eye"], arms[:, TOOL])
        return np.concatenate(
            [
                pixels[clip, top : top + _CROPPED_SIDE, left : left + _CROPPED_SIDE]
                for clip, (top, left) in zip(clips, corners, strict=True)
            ]
        )

    def _map(self, pixels: Bytes, eyes: Floats, tools: Floats) -> Bytes:
        from handiwork.algos.skills.occupancy import count_points  # loads Numba

        camera = self.camera()
        (top, left, height, width), middle = camera.window, (camera.size[0] - 1) / 2
        step = math.tan(math.radians(FOVY) / 2) / (camera.size[0] / 2)
        across, up = left + np.arange(width) - middle, middle - top - np.arange(height)
        metres = np.linspace(NEAREST, FARTHEST, 256)
        metres[[0, -1]] = 100.0  # either end means no reading, which lies outside the map
        return count_points(
            pixels,
            metres,
            step * across,
            step * up,
            eyes,
            tools,
            _MAP_SIDE,
            (_FOVEA, _REACH, LEVELS_PER_LOG),
        )


def cell_offsets() -> Floats:
    """Metres from the gripper to the middle of each of a map's rows, or of its columns."""
    return _FOVEA * np.sinh(np.linspace(-1.0, 1.0, _MAP_SIDE) * math.asinh(_REACH / _FOVEA))


def coarse(maps: Bytes) -> Float32s:
    """With a ninth of the cells. A master sees too few rewards to fit more."""
    blocks = maps.reshape(len(maps), _MAP_SIDE // 3, 3, _MAP_SIDE // 3, 3, -1)
    return blocks.mean(axis=(2, 4), dtype=np.float32) / 64


def arm_features(arms: Floats) -> Float32s:
    """The tool's place, gap and tilt, scaled. Given its velocity, a clone would learn to coast."""
    tilts = arms[:, TILT] if arms.shape[1] > TILT else np.zeros(len(arms))
    places = (arms[:, TOOL] - (0.6, 0.0, 0.12)) * (4.0, 4.0, 20.0)
    return np.column_stack([places, 4.0 * arms[:, GAP] - 3.0, tilts]).astype(np.float32)
