"""Writing frames as a GIF, an MP4 or an animated WebP."""

import errno
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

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
    command = [
        *(imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-xerror", "-v", "error"),
        *f"-f rawvideo -pix_fmt rgb24 -s {first.width}x{first.height}".split(),
        *f"-r {FRAMES_PER_SECOND} -i - -vcodec libx264 -crf 20 -pix_fmt yuv420p".split(),
        *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"),  # that pixel format needs even sides
        str(path.absolute()),  # which FFmpeg cannot take for an option or a URL
    ]
    # imageio_ffmpeg.write_frames never looks at how FFmpeg ended.
    with TemporaryFile() as log:
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as ffmpeg,
        ):
            assert ffmpeg.stdin
            for frame in chain([first], frames):
                ffmpeg.stdin.write(frame.tobytes())
        log.seek(0)
        errors = log.read().decode(errors="replace").strip().splitlines()
    if ffmpeg.wait() or errors:  # before version 7, it ends with 0 when its last write fails
        cause = errors[0] if errors else f"exit status {ffmpeg.returncode}"
        raise OSError(errno.EIO, f"FFmpeg failed: {cause}")
