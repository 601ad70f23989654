"""Writing a LeRobot dataset, in parts: each has a table of steps, one of episodes and a video."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork import ffmpeg
from handiwork.data import lerobot
from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot import FPS, IMAGE, stats
from handiwork.files import Arrays, new_file
from handiwork.upgrades import VERSIONS

Frames = Iterator[NDArray[np.uint8]]

_FILES_PER_CHUNK = 1000
# Training reads frames at random, so every other one is a key frame, as in LeRobot's own videos.
_ENCODING = (
    "-g",
    "2",
    "-bf",
    "0",
    "-preset",
    "veryfast",
    "-threads",
    "1",
    "-movflags",
    "faststart",
)
_STATS_STRIDE = 15  # pixels
_ACTION_NAMES = ["eef.delta.x", "eef.delta.y", "eef.delta.z", "gripper.command"]
# pandas must read the labels as the table's index.
_LABELS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {
            "name": name,
            "field_name": name,
            "pandas_type": kind,
            "numpy_type": dtype,
            "metadata": None,
        }
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


@dataclass(frozen=True)
class View:
    """What a protocol shows a policy. ``draw`` gives the frame before each step of each episode."""

    state_size: int
    labels: Mapping[str, str]  # by task
    draw: Callable[[Sequence[Demonstration]], Frames] | None


class Part(NamedTuple):
    episodes: list[Demonstration]
    video: Path
    filmed: dict[str, Any] | None  # what `film` gave


def film(video: Path, episodes: Sequence[Demonstration], view: View) -> dict[str, Any] | None:
    """Write the episodes' video. Return the shape of its frames, and each episode's statistics."""
    if view.draw is None:
        return None
    filmed: dict[str, Any] = {"stats": []}

    def measured(frames: Frames) -> Frames:
        for episode in episodes:
            sample = []
            for frame in islice(frames, len(episode.actions)):
                sample.append(frame[::_STATS_STRIDE, ::_STATS_STRIDE].copy())
                filmed["shape"] = [side + side % 2 for side in frame.shape[:2]] + [3]
                yield frame
            filmed["stats"].append(stats.of_frames(np.array(sample)))

    with new_file(video) as draft:
        ffmpeg.write_mp4(draft, measured(view.draw(episodes)), FPS, _ENCODING)
    return filmed


def write(folder: Path, parts: Iterable[Part], view: View, source: Mapping[str, Any]) -> None:
    """``source`` says where the episodes came from."""
    dataset = _Dataset(folder, view)
    for number, part in enumerate(parts):
        dataset.add(part, *divmod(number, _FILES_PER_CHUNK))
    dataset.describe(source)


class _Dataset:
    def __init__(self, folder: Path, view: View) -> None:
        self._folder, self._view = folder, view
        self._episodes = self._frames = 0
        self._labels: dict[str, str] = {}  # by task, in the order of `task_index`
        self._features: dict[str, Any] = {}
        self._stats: dict[str, stats.Stats] = {}

    def add(self, part: Part, chunk: int, file: int) -> None:
        import pyarrow as pa

        place = {"chunk_index": chunk, "file_index": file}
        tables, rows, first = [], [], self._frames
        if part.filmed:
            shutil.copyfile(
                part.video, self._new(lerobot.VIDEO_PATH.format(video_key=IMAGE, **place))
            )
            self._features[IMAGE] = _video_feature(part.filmed["shape"])
        for number, episode in enumerate(part.episodes):
            columns, end = self._columns(episode), self._frames + len(episode.actions)
            tables.append(pa.table({name: _arrow(column) for name, column in columns.items()}))
            self._features |= {name: _feature(name, column) for name, column in columns.items()}
            own = {name: stats.of_column(column) for name, column in columns.items()}
            row = {"episode_index": self._episodes, "tasks": [self._labels[str(episode.task)]]}
            row |= {"length": len(episode.actions), **_under("data", place)}
            row |= {"dataset_from_index": self._frames, "dataset_to_index": end}
            if part.filmed:
                own[IMAGE] = part.filmed["stats"][number]
                times = {"from_timestamp": self._frames - first, "to_timestamp": end - first}
                row |= _under(f"videos/{IMAGE}", place | {k: v / FPS for k, v in times.items()})
            for name, each in own.items():
                row |= _under(f"stats/{name}", each)
                before = self._stats.get(name)
                self._stats[name] = stats.merged(before, each) if before else each
            rows.append(row | _under("meta/episodes", place))
            self._episodes, self._frames = self._episodes + 1, end
        path = lerobot.DATA_PATH.format(**place)
        self._save(path, tables)
        self._save(path.replace("data", "meta/episodes"), [pa.Table.from_pylist(rows)])

    def describe(self, source: Mapping[str, Any]) -> None:
        import pyarrow as pa

        tasks = {"task_index": range(len(self._labels)), "task": list(self._labels.values())}
        metadata = {"pandas": json.dumps(_LABELS_AS_INDEX)}
        self._save(lerobot.TASKS_FILE, [pa.table(tasks, metadata=metadata)])
        info = {
            "codebase_version": lerobot.VERSION,
            "robot_type": lerobot.ROBOT,
            "total_episodes": self._episodes,
            "total_frames": self._frames,
            "total_tasks": len(self._labels),
            "chunks_size": _FILES_PER_CHUNK,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": 200,
            "fps": FPS,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": lerobot.DATA_PATH,
            "video_path": lerobot.VIDEO_PATH if IMAGE in self._features else None,
            "features": self._features,
        }
        version = VERSIONS[lerobot.NOTES_KIND]
        notes = {"format_version": version, "labels": self._labels, "source": source}
        files = {lerobot.NOTES_FILE: notes, "meta/stats.json": self._stats, lerobot.INFO_FILE: info}
        for name, content in files.items():
            self._new(name).write_text(json.dumps(content, indent=1) + "\n")

    def _columns(self, episode: Demonstration) -> Arrays:
        task, steps = str(episode.task), np.arange(len(episode.actions), dtype=np.int64)
        if task not in self._labels:
            label = self._view.labels[task]
            self._labels[task] = f"{label} ({task})" if label in self._labels.values() else label
        task_id = lerobot.TASK_IDS.index(task) if task in lerobot.TASK_IDS else -1
        states = episode.observations.astype(np.float32)
        shown = {lerobot.STATE: states[:-1, :size]} if (size := self._view.state_size) else {}
        # An episode that does not report success is not a failed one.
        successes = steps == steps[-1] if episode.successes is None else episode.successes
        return {
            **shown,
            "action": episode.actions.astype(np.float32),
            "next.reward": episode.rewards.astype(np.float32),
            "next.success": successes,
            lerobot.WHOLE_STATE: states[:-1],
            lerobot.NEXT_WHOLE_STATE: states[1:],
            "task_id": np.full_like(steps, task_id),
            "timestamp": (steps / FPS).astype(np.float32),
            "frame_index": steps,
            "episode_index": np.full_like(steps, self._episodes),
            "index": self._frames + steps,
            "task_index": np.full_like(steps, list(self._labels).index(task)),
        }

    def _save(self, name: str, tables: Sequence[Any]) -> None:
        """Each table becomes a row group, which LeRobot's streaming reader needs of an episode."""
        from pyarrow.parquet import ParquetWriter

        with ParquetWriter(self._new(name), tables[0].schema, write_page_checksum=True) as writer:
            for table in tables:
                writer.write_table(table)

    def _new(self, name: str) -> Path:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path


def _arrow(column: NDArray[Any]) -> Any:
    """LeRobot stores a feature of one value as a scalar."""
    import pyarrow as pa

    values, width = pa.array(column.ravel()), column.size // len(column)
    return pa.FixedSizeListArray.from_arrays(values, width) if width > 1 else values


def _feature(name: str, column: NDArray[Any]) -> dict[str, Any]:
    names = _ACTION_NAMES if name == "action" else None
    return {"dtype": column.dtype.name, "shape": [column.size // len(column)], "names": names}


def _video_feature(shape: list[int]) -> dict[str, Any]:
    names = ["height", "width", "channels"]
    video = dict(zip(names, shape, strict=True)) | {
        "codec": "h264",
        "pix_fmt": "yuv420p",
        "fps": FPS,
    }
    info = {f"video.{name}": value for name, value in video.items()}
    info |= {"has_audio": False, "is_depth_map": False}
    return {"dtype": "video", "shape": shape, "names": names, "info": info}


def _under(group: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{group}/{name}": value for name, value in values.items()}
