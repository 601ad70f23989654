"""Writing frames as a GIF, an MP4 or an animated WebP."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.ffmpeg import write_mp4

FRAMES_PER_SECOND = 25
_TIMING = {"duration": 1000 // FRAMES_PER_SECOND, "loop": 0}


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"the video's name must end in .gif or .mp4, unlike {path}")
    if path.suffix.lower() == ".mp4":
        require("mp4", "writing an MP4")


def write(path: Path, frames: Iterator[Image.Image], sample: Image.Image) -> None:
    """``sample`` shows the colours that the frames have."""
    if path.suffix.lower() == ".mp4":
        write_mp4(path, map(np.asarray, frames), FRAMES_PER_SECOND, ())
        return
    # With one palette and no dithering, what stands still is stored once.
    palette = sample.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, "GIF", save_all=True, append_images=rest, **_TIMING)


def as_webp(frames: Iterator[Image.Image]) -> bytes:
    first, *rest = frames
    content = BytesIO()
    first.save(content, "WEBP", save_all=True, append_images=rest, quality=60, method=2, **_TIMING)
    return content.getvalue()
