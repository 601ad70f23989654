"""A protocol's camera: one of Meta-World's own, and what is done to its frames."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from handiwork.settings import OneOf, Point, Settings, Whole
from handiwork.sim.cameras import CAMERAS, MAX_SIDE, Camera

Frame = NDArray[np.uint8]  # (height, width, 3), or with an axis of episodes first

_WEIGHT = 2048  # OpenCV's fixed point


@dataclass(frozen=True)
class StockCamera(Settings):
    """As `Camera`, but ``position`` only moves the named camera, and ``resize`` comes last."""

    name: Annotated[str, OneOf(CAMERAS[1:])] = "corner2"
    position: Annotated[tuple[float, ...] | None, Point()] = None
    size: Annotated[int, Whole(8, MAX_SIDE)] = 480
    upright: bool = True
    crop: Any = None
    resize: Annotated[int | None, Whole(8, MAX_SIDE)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "crop", self.drawn.crop)

    @property
    def drawn(self) -> Camera:
        options = {"upright": self.upright, "crop": self.crop, "moved_to": self.position}
        return Camera(self.name, self.size, mode="stock", **options)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.resize, self.resize, 3) if self.resize else (*self.drawn.window[2:], 3)


def resized(frame: Frame, side: int) -> Frame:
    """Bilinear, with the integer arithmetic of OpenCV's ``INTER_LINEAR``, which Pillow lacks."""
    left, right, weight = _neighbours(frame.shape[1], side)
    pixels, weight = frame.astype(np.int32), np.where(left == right, 0, weight)[:, None]
    wide = (pixels[:, left] * (_WEIGHT - weight) + pixels[:, right] * weight) >> 4
    above, below, weight = _neighbours(frame.shape[0], side)
    weight = weight[:, None, None]
    total = (wide[above] * (_WEIGHT - weight) >> 16) + (wide[below] * weight >> 16)
    return ((total + 2) >> 2).astype(np.uint8)


def _neighbours(old: int, new: int) -> tuple[Any, Any, Any]:
    """The two old pixels around each new one, and the second's weight."""
    centres = ((np.arange(new) + 0.5) * (old / new) - 0.5).astype(np.float32)
    first = np.floor(centres)
    weight = np.rint((centres - first) * _WEIGHT).astype(np.int32)
    return first.clip(0, old - 1).astype(int), (first + 1).clip(0, old - 1).astype(int), weight
