"""Decoding a LeRobot dataset's frames, from its videos or from pictures in its tables."""

import io
import json
from collections.abc import Container, Iterator
from contextlib import closing, suppress
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from handiwork import ffmpeg
from handiwork.data import lerobot
from handiwork.data.lerobot.reading import AGAIN, Dataset, reading
from handiwork.errors import InputError
from handiwork.sim.cameras import MAX_SIDE

_PICTURES = ("video", "image")


def has_frames(folder: Path) -> bool:
    """False for any other folder too, and for a damaged dataset, which reading it reports."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        features = json.loads((folder / lerobot.INFO_FILE).read_bytes())["features"]
        return any(feature["dtype"] in _PICTURES for feature in features.values())
    return False


class Frames:
    """Those of ``observation.image``, or else of the first feature with pictures."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._dataset = folder, Dataset(folder)
        names = [name for name, kind in self._dataset.features.items() if kind in _PICTURES]
        self.key = lerobot.IMAGE if lerobot.IMAGE in names else names[0]
        with reading(folder / lerobot.INFO_FILE):
            sides = sorted(self._dataset.shape_of(self.key))[1:]  # without the channels
        if len(sides) != 2 or sides[0] != sides[1] or sides[0] > MAX_SIDE:
            raise InputError(
                f"the frames of {folder} are {' by '.join(map(str, sides))}, and must be square, "
                f"with at most {MAX_SIDE:,} pixels a side; --no-images learns from its states"
            )

    def of(self, episodes: Container[int], side: int) -> Iterator[tuple[int, Any]]:
        """Each frame (side, side, 3) of these episodes, after its episode's index."""
        filmed = self._dataset.features[self.key] == "video"
        return self._decoded(episodes, side) if filmed else self._stored(episodes, side)

    def _decoded(self, episodes: Container[int], side: int) -> Iterator[tuple[int, Any]]:
        wanted = sorted(clip for clip in self._dataset.clips(self.key) if clip.episode in episodes)
        for video, clips in groupby(wanted, lambda clip: clip.video):
            with closing(ffmpeg.read_mp4(video, side)) as frames:
                position = 0
                for clip in clips:
                    skipped, count = max(clip.end - clip.length - position, 0), 0
                    for frame in islice(frames, skipped, skipped + clip.length):
                        count += 1
                        yield clip.episode, frame
                    if count < clip.length:
                        raise InputError(
                            f"{video} has {count:,} readable frames of episode {clip.episode}, "
                            f"and should have {clip.length:,}; {AGAIN}"
                        )
                    position += skipped + count

    def _stored(self, episodes: Container[int], side: int) -> Iterator[tuple[int, Any]]:
        from pyarrow.parquet import ParquetFile

        for path in sorted(self._folder.glob(lerobot.DATA_TABLES)):
            with reading(path), ParquetFile(path) as file:
                for batch in file.iter_batches(64, columns=["episode_index", self.key]):
                    for row in batch.to_pylist():
                        if (episode := row["episode_index"]) in episodes:
                            yield episode, _picture(path, episode, row[self.key], side)


def _picture(path: Path, episode: int, stored: Any, side: int) -> Any:
    try:
        with Image.open(io.BytesIO(stored["bytes"]), formats=("PNG", "JPEG")) as image:
            return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BOX))
    except (OSError, TypeError, Image.DecompressionBombError):
        raise InputError(
            f"{path}: a picture of episode {episode} is missing or damaged; {AGAIN}"
        ) from None
