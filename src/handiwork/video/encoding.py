"""Writing frames as a GIF, an MP4 or an animated WebP."""

from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from itertools import chain
from pathlib import Path

from PIL import Image

from handiwork.errors import InputError
from handiwork.extras import require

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
        _write_mp4(path, frames)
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


def _write_mp4(path: Path, frames: Iterator[Image.Image]) -> None:
    import imageio_ffmpeg

    first = next(frames)
    # An absolute path, which ffmpeg cannot take for an option or a URL.
    writer = imageio_ffmpeg.write_frames(
        str(path.absolute()),
        first.size,
        fps=FRAMES_PER_SECOND,
        macro_block_size=2,
        quality=6,
        ffmpeg_log_level="error",
    )
    with closing(writer):
        writer.send(None)
        for frame in chain([first], frames):
            writer.send(frame.tobytes())
