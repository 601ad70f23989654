"""Telling which of Meta-World's cameras took a frame, from thumbnails of what each one shows."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

THUMBNAILS = Path(__file__).with_name("thumbnails.safetensors")  # by benchmarks/thumbnails.py
_SIDE = 16
_WAYS = {"": (1, 1), "upside down": (-1, -1), "mirrored": (1, -1), "flipped vertically": (-1, 1)}
_LEAST_CONTRAST = 12.0  # of a thumbnail. A blank frame or noise has less, and so is of no camera
_TOLERANCE = 15.0  # of a pixel's colour
_SURE, _MARGIN = 0.35, 0.1  # fractions of the pixels that match


class Sighting(NamedTuple):
    camera: str
    way: str  # empty where the frame is upright

    def __str__(self) -> str:
        return f"{self.camera}'s" + f", {self.way}" * bool(self.way)


def resized(frames: Any, height: int, width: int) -> Any:
    """Frames (n, rows, columns, 3) at another size, each pixel the mean over its area."""

    def weights(old: int, new: int) -> Any:
        edges = np.linspace(0, old, new + 1)[:, None]
        return (np.diff(np.clip(edges - np.arange(old), 0, 1), axis=0) * new / old).astype("f4")

    count, rows, columns, _ = frames.shape
    shorter = weights(rows, height) @ frames.reshape(count, rows, -1).astype(np.float32)
    return weights(columns, width) @ shorter.reshape(count, height, columns, 3)


def thumbnail(frame: Any) -> Any:
    step = max(min(frame.shape[:2]) // (4 * _SIDE), 1)  # sixteen samples to a pixel are enough
    return resized(frame[None, step // 2 :: step, step // 2 :: step], _SIDE, _SIDE)[0]


def likenesses(frame: Any) -> dict[Sighting, float]:
    """How much of a whole frame matches each camera's, in each orientation; none if it is blank."""
    if (small := thumbnail(frame)).std() < _LEAST_CONTRAST:
        return {}
    sightings, known = _known()
    matching = np.exp(-0.5 * (np.abs(known - small).max(axis=3) / _TOLERANCE) ** 2)
    return dict(zip(sightings, matching.mean(axis=(1, 2)).tolist(), strict=True))


def recognised(found: dict[Sighting, float], expected: tuple[str, ...] = ()) -> Sighting | None:
    """The likeliest of `likenesses`. Another than the ``expected`` cameras must be clearly so."""
    best = max(found, key=found.__getitem__, default=None)
    own = max(
        (Sighting(name, "") for name in expected), key=lambda s: found.get(s, 0), default=None
    )
    if best and found[best] >= _SURE and (not own or found[best] > found.get(own, 1) + _MARGIN):
        return best
    return own


@cache
def _known() -> tuple[list[Sighting], Any]:
    views = {
        Sighting(name, way): small[::down, ::across].astype(np.float32)
        for name, small in safetensors.numpy.load_file(THUMBNAILS).items()
        for way, (down, across) in _WAYS.items()
    }
    return list(views), np.array(list(views.values()))
