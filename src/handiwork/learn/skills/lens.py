"""From a UR5 scene's frames to what a network sees: an image, or a map around the gripper."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handiwork.files import Arrays
from handiwork.learn.inputs import Singles
from handiwork.learn.skills.augmentation import Bytes, augmented
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats
from handiwork.sim.ur5.scene import FOVY, GAP, TILT, TOOL

INPUT_TYPES = ("depth", "rgbd")
NEAREST, FARTHEST = 0.5, 2.0  # metres, which 0 and 255 stand for
ARM_FEATURES = 5
_METRES_PER_LEVEL = (FARTHEST - NEAREST) / 255
_IMAGE_SIDE, _CROPPED_SIDE = 240, 224
_MAP_SIDE = 24
_LAYERS = np.array([0.008, 0.04, 0.075, 0.125, 0.2], np.float32)  # heights above the table
# Cells are a centimetre wide under the gripper, and ever wider out to the map's reach.
_FOVEA, _REACH = 0.03, 0.65
_CELLS_PER_UNIT = (_MAP_SIDE - 1) / 2 / math.asinh(_REACH / _FOVEA)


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
            return _MAP_SIDE, _MAP_SIDE, len(_LAYERS) - 1 + colours
        return _CROPPED_SIDE, _CROPPED_SIDE, 1 + colours

    def camera(self, augmentation: str = "none") -> Camera:
        channels = ["depth", *["rgb"] * (self.input_type == "rgbd")]
        channels += ["segmentation"] * (augmentation != "none")
        if self.kind == "map":  # the upper rows never show the table's near half
            return Camera(size=160, channels=tuple(channels), crop=(60, 0, 100, 160))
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
            return self._map(pixels, frames["eye"].astype(np.float32), arms[:, TOOL])
        return np.concatenate(
            [
                pixels[clip, top : top + _CROPPED_SIDE, left : left + _CROPPED_SIDE]
                for clip, (top, left) in zip(clips, corners, strict=True)
            ]
        )

    @cached_property
    def _rays(self) -> tuple[Singles, Singles]:
        """For each column how far right, and for each row how far up, per metre of depth."""
        camera = self.camera()
        (top, left, height, width), middle = camera.window, (camera.size[0] - 1) / 2
        step = math.tan(math.radians(FOVY) / 2) / (camera.size[0] / 2)
        across, up = left + np.arange(width) - middle, middle - top - np.arange(height)
        return (step * across).astype(np.float32), (step * up).astype(np.float32)

    def _map(self, pixels: Bytes, eyes: Singles, tools: Floats) -> Bytes:
        (across, up), count, depth = self._rays, len(pixels), pixels[..., 0]
        # The cameras never roll, so a pixel's height follows from its row and its depth.
        rises = np.minimum(eyes[:, 7:8] * up - eyes[:, 8:9], -1e-3)
        nearest, farthest = (
            np.clip(((edge - eyes[:, 11:]) / rises - NEAREST) / _METRES_PER_LEVEL, 0, 254)
            .astype(np.uint8)[..., None]
            for edge in _LAYERS[[-1, 0]]
        )  # fmt: skip
        found = np.flatnonzero((depth > nearest) & (depth <= farthest))
        frame, row, column = np.unravel_index(found, depth.shape)
        seen, eye = pixels.reshape(depth.size, -1)[found], eyes[frame].T
        metres = NEAREST + _METRES_PER_LEVEL * seen[:, 0].astype(np.float32)
        points = eye[9:] + metres * (
            eye[0:9:3] * across[column] + eye[1:9:3] * up[row] - eye[2:9:3]
        )
        offsets = points[:2] - tools[:, :2].astype(np.float32)[frame].T
        places = np.arcsinh(offsets / _FOVEA) * _CELLS_PER_UNIT + (_MAP_SIDE - 1) / 2
        areas = metres**2 * (np.abs(offsets) < _REACH).all(axis=0)
        first = np.clip(places, 0, _MAP_SIDE - 2).astype(np.int64)
        (x, y), layers = places - first.astype(np.float32), len(_LAYERS) - 1
        layer = np.searchsorted(_LAYERS[1:-1], points[2])
        # Each point is shared among four cells, so that the map moves smoothly with it.
        cells = (frame * _MAP_SIDE + first[0]) * _MAP_SIDE + first[1]
        cells = cells + np.array([0, 1, _MAP_SIDE, _MAP_SIDE + 1])[:, None]
        shares = areas * np.array([(1 - x) * (1 - y), (1 - x) * y, x * (1 - y), x * y])
        size = count * _MAP_SIDE**2
        counts = np.bincount((cells * layers + layer).ravel(), shares.ravel(), size * layers)
        counts = counts.astype(np.float32).reshape(size, layers)
        planes = [48.0 * np.log1p(counts)]
        for colour in seen[:, 1:].T:
            total = np.bincount(cells.ravel(), (shares * colour).ravel(), size)[:, None]
            planes.append(total / (counts.sum(axis=1, keepdims=True) + 1.0))
        return np.minimum(np.hstack(planes) + 0.5, 255).astype(np.uint8).reshape(-1, *self.shape)


def arm_features(arms: Floats) -> Singles:
    """The tool's place, gap and tilt, scaled. Given its velocity, a clone would learn to coast."""
    tilts = arms[:, TILT] if arms.shape[1] > TILT else np.zeros(len(arms))
    places = (arms[:, TOOL] - (0.6, 0.0, 0.12)) * (4.0, 4.0, 20.0)
    return np.column_stack([places, 4.0 * arms[:, GAP] - 3.0, tilts]).astype(np.float32)
