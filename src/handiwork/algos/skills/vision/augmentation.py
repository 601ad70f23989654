"""Data augmentation of 8-bit depth images, so that a policy suits a real sensor too."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from handiwork.sim.cameras.segments import SKY
from handiwork.sim.ur5.scene import WALL

Bytes = NDArray[np.uint8]


class Probabilities(NamedTuple):
    erase: float = 0.0  # the background and the walls
    scale: float = 0.0  # depths, by up to 5%
    affine: float = 0.0  # up to 5 degrees, and 4% of the frame
    black: float = 0.0  # 3% of the pixels
    noise: float = 0.0  # up to 4% of the range
    cutout: float = 0.0  # a rectangle of up to a fifth of each side
    posterise: float = 0.0  # to 5 bits


PRESETS = {
    "none": Probabilities(),
    "kinect2_learned": Probabilities(erase=1 / 3, scale=1.0, affine=2 / 3, black=2 / 3),
    "dropout": Probabilities(erase=1 / 3, black=2 / 3),
    "white_noise": Probabilities(noise=2 / 3),
    "cutout": Probabilities(cutout=2 / 3),
    "posterise": Probabilities(posterise=2 / 3),
    "all": Probabilities(1 / 3, 1.0, 2 / 3, 2 / 3, 1 / 3, 1 / 3, 1 / 3),
}


def augmented(preset: str, clip: Bytes, labels: Bytes, rng: np.random.Generator) -> Bytes:
    """One draw for frames (time, height, width, channels), whose first channel is depth."""
    drawn = Probabilities(*(rng.random(len(Probabilities._fields)) < PRESETS[preset]))
    clip, size = clip.copy(), np.array(clip.shape[1:3])
    depth = clip[..., 0]
    if drawn.scale:
        depth[:] = _bytes(depth * rng.uniform(0.95, 1.05))
    if drawn.erase:
        depth[(labels == SKY) | (labels == WALL)] = 255
    if drawn.affine:
        angle, shift = rng.uniform(-5, 5), tuple(rng.uniform(-0.04, 0.04, 2) * size[::-1])
        for planes in np.moveaxis(clip, 3, 1):
            for plane in planes:
                plane[:] = Image.fromarray(plane).rotate(angle, translate=shift)
    if drawn.noise:
        depth[:] = _bytes(depth + rng.integers(-10, 11, depth.shape, np.int16))
    if drawn.posterise:
        depth &= 0xF8
    if drawn.cutout:
        (top, left), (height, width) = rng.integers(size), rng.integers(size // 5) + 1
        depth[:, top : top + height, left : left + width] = 0
    if drawn.black:
        depth[rng.random(depth.shape, np.float32) < 0.03] = 0
    return clip


def _bytes(values: Any) -> Bytes:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)
