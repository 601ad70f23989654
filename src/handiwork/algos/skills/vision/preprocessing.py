"""Image preprocessing: from a camera's images to frames, which are what a network sees."""

from dataclasses import dataclass

import numpy as np

from handiwork.algos.skills.vision import occupancy
from handiwork.algos.skills.vision.augmentation import Bytes, augmented
from handiwork.algos.skills.vision.occupancy import FARTHEST, NEAREST
from handiwork.files import Arrays
from handiwork.policy.encoder import Float32s
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats
from handiwork.sim.ur5.scene import GAP, TILT, TOOL

INPUT_TYPES = ("depth", "rgbd")
ARM_FEATURES = 5
_METRES_PER_LEVEL = (FARTHEST - NEAREST) / 255
_IMAGE_SIDE, _CROPPED_SIDE = 240, 224


@dataclass(frozen=True)
class Preprocessor:
    """A frame is an occupancy ``map``, or a cropped ``image``."""

    kind: str
    input_type: str = "depth"

    @property
    def shape(self) -> tuple[int, int, int]:
        colours = 3 * (self.input_type == "rgbd")
        if self.kind == "map":
            return occupancy.SIDE, occupancy.SIDE, occupancy.LAYERS + colours
        return _CROPPED_SIDE, _CROPPED_SIDE, 1 + colours

    def camera(self, augmentation: str = "none") -> Camera:
        channels = ["depth", *["rgb"] * (self.input_type == "rgbd")]
        channels += ["segmentation"] * (augmentation != "none")
        if self.kind == "map":
            return Camera(size=occupancy.CAMERA_SIZE, channels=tuple(channels), crop=occupancy.CROP)
        return Camera(size=_IMAGE_SIDE, channels=tuple(channels))

    def __call__(
        self,
        images: Arrays,
        arms: Floats,
        augmentation: str = "none",
        rng: np.random.Generator | None = None,
        clip_length: int = 1,
    ) -> Bytes:
        """Frames (n, *`shape`). Each ``clip_length`` images in a row are augmented alike."""
        levels = (images["depth"] - np.float32(NEAREST)) / np.float32(_METRES_PER_LEVEL)
        pixels = np.clip(levels + np.float32(0.5), 0, 255, out=levels).astype(np.uint8)[..., None]
        if self.input_type == "rgbd":
            pixels = np.concatenate([pixels, images["rgb"]], axis=3)
        clips = [slice(first, first + clip_length) for first in range(0, len(pixels), clip_length)]
        margin = _IMAGE_SIDE - _CROPPED_SIDE
        corners = np.full((len(clips), 2), margin // 2)
        if augmentation != "none":
            assert rng
            corners = rng.integers(margin + 1, size=corners.shape)
            for clip in clips:
                labels = images["segmentation"][clip]
                pixels[clip] = augmented(augmentation, pixels[clip], labels, rng)
        if self.kind == "map":
            from handiwork.algos.skills.vision.projection import project  # loads Numba

            return project(pixels, images["eye"], arms[:, TOOL])
        return np.concatenate(
            [
                pixels[clip, top : top + _CROPPED_SIDE, left : left + _CROPPED_SIDE]
                for clip, (top, left) in zip(clips, corners, strict=True)
            ]
        )


def arm_features(arms: Floats) -> Float32s:
    """The tool's position, finger gap and tilt, scaled. A clone given its velocity would coast."""
    tilts = arms[:, TILT] if arms.shape[1] > TILT else np.zeros(len(arms))
    positions = (arms[:, TOOL] - (0.6, 0.0, 0.12)) * (4.0, 4.0, 20.0)
    return np.column_stack([positions, 4.0 * arms[:, GAP] - 3.0, tilts]).astype(np.float32)
