"""Writing and reading MP4 files, with the FFmpeg that imageio-ffmpeg ships."""

import errno
import re
import subprocess
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.processes import PipeClosedError


def write_mp4(path: Path, frames: Iterator[NDArray[Any]], fps: int, options: Sequence[str]) -> None:
    """Encode RGB frames as H.264, as they come. ``options`` are further ones of FFmpeg's."""
    first = next(frames)
    command = [
        *(_program(), "-y", "-xerror", "-v", "error"),
        *f"-f rawvideo -pix_fmt rgb24 -s {first.shape[1]}x{first.shape[0]}".split(),
        *f"-r {fps} -i - -vcodec libx264 -crf 20 -pix_fmt yuv420p".split(),
        *("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"),  # that pixel format needs even sides
        *options,
        str(path.absolute()),  # which FFmpeg cannot take for an option or a URL
    ]
    # imageio_ffmpeg.write_frames never looks at how FFmpeg ended.
    with TemporaryFile() as log:
        with (
            suppress(PipeClosedError),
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


def read_mp4(path: Path, side: int) -> Generator[NDArray[np.uint8], None, None]:
    """Its RGB frames at that size, each pixel the mean over its area. Damage ends them."""
    command = [_program(), "-v", "quiet", "-xerror", "-threads", "1", "-f", "mp4"]
    command += ["-i", str(path.absolute()), "-map", "0:v:0", "-fps_mode", "passthrough"]
    command += ["-vf", f"scale={side}:{side}:flags=area+accurate_rnd+full_chroma_int"]
    command += ["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdout
        try:
            while len(frame := ffmpeg.stdout.read(3 * side**2)) == 3 * side**2:
                yield np.frombuffer(frame, np.uint8).reshape(side, side, 3)
        finally:
            ffmpeg.kill()


def count_frames(path: Path) -> int:
    """The whole frames in an MP4 file, without decoding them; 0 for any other file."""
    # With the container named, a playlist cannot make FFmpeg open other files or addresses.
    command = [_program(), "-v", "quiet", "-fflags", "+discardcorrupt", "-f", "mp4"]
    command += ["-i", str(path.absolute()), "-map", "0:v:0", "-c", "copy", "-f", "framecrc", "-"]
    listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout
    return len(re.findall(rb"^0,", listing, re.MULTILINE))


def _program() -> str:
    import imageio_ffmpeg

    return imageio_ffmpeg.get_ffmpeg_exe()
