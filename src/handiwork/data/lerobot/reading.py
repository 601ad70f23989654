"""Reading a LeRobot dataset's states and actions. Its videos are checked here, and not decoded."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handiwork import ffmpeg
from handiwork.data import lerobot
from handiwork.data.episodes import Demonstration
from handiwork.errors import InputError, check_integer
from handiwork.extras import require
from handiwork.files import Arrays, check_version
from handiwork.sim.pool import Pool
from handiwork.sim.suites import metaworld_task

_HAND = 4  # the first values of a state
MAX_ROWS = 10**7  # of one table
_STATES = (lerobot.WHOLE_STATE, "observation.environment_state", lerobot.STATE)  # the first found
_OPTIONAL = (lerobot.NEXT_WHOLE_STATE, "next.reward", "next.success")
_VIDEO_TEMPLATE = re.compile(r"videos/([\w/.-]|\{\w+(:0\dd)?\})+\.mp4")
AGAIN = "copy or download the dataset again"


class Clip(NamedTuple):
    """An episode's frames, which end before the frame ``end`` of a video."""

    video: Path
    end: int
    length: int
    episode: int


def read(
    folder: Path, pool: Pool | None = None, hand_only: bool = False
) -> Iterator[Demonstration]:
    """The episodes. One whose label names no task has that label, or None if all have the same.

    With ``hand_only``, observations keep the hand's values, and all others are zero.
    """
    dataset = Dataset(folder)
    dataset.check_files()
    state = next((name for name in _STATES if name in dataset.features), None)
    if state is None or "action" not in dataset.features:
        raise InputError(
            f"{folder} needs the columns action and {_STATES[1]} or {_STATES[2]}, and has "
            f"{', '.join(dataset.features)}"
        )
    names = [state, "action", *filter(dataset.features.__contains__, _OPTIONAL)]
    missing, unknown = list(pool.tasks if pool else ()), None
    for steps in dataset.episodes(names):
        size = steps[state].size // len(steps[state])
        if hand_only and size < _HAND:
            raise InputError(f"{folder} has {size} state values, and the hand has {_HAND}")
        if pool and not hand_only and state == lerobot.STATE and size < pool.sizes[0]:
            raise InputError(
                f"{folder} has {size} state values and no {_STATES[1]}; a state policy needs "
                f"all {pool.sizes[0]} that {pool.tasks[0]} gives"
            )
        task, label = dataset.task_of(steps)
        if task is None and len(dataset.labels) > 1:
            task = unknown = label
        missing = [name for name in missing if name != task]
        with reading(folder / "data"):
            episode = _episode(task, steps, state)
        if pool and hand_only:
            hands = episode.observations[:, :_HAND]
            blanked = np.pad(hands, ((0, 0), (0, pool.sizes[0] - _HAND)))
            episode = replace(episode, observations=blanked)
        yield episode
    if missing and unknown:
        raise InputError(
            f"{folder} has no episode of {missing[0]}, and labels such as {unknown!r} name no "
            f"task; name them in {lerobot.NOTES_FILE}, as in "
            + json.dumps({"labels": {missing[0]: unknown}})
        )


def labels(folder: Path) -> dict[str, str]:
    """The sentence of each task that the dataset identifies."""
    dataset, found = Dataset(folder), {}
    for task, label in map(dataset.task_of, dataset.episodes([])):
        if task:
            found[task] = label
    return found


def _episode(task: str | None, steps: Arrays, state: str) -> Demonstration:
    obs, actions = (steps[name].reshape(len(steps[name]), -1) for name in (state, "action"))
    if (following := steps.get(lerobot.NEXT_WHOLE_STATE)) is not None:
        obs = np.vstack([obs, following[-1]])
    count = len(obs) - 1  # without that column, the last row is only the final observation
    successes = None
    if "next.success" in steps:
        successes = steps["next.success"].ravel() > 0
        successes = np.append(successes[: count - 1], successes[count - 1 :].any())
    return Demonstration(
        task=task,
        observations=obs.astype(np.float64),
        actions=actions[:count],
        rewards=steps.get("next.reward", np.zeros(count)).ravel()[:count].astype(np.float64),
        successes=successes,
        index=int(steps["episode_index"].flat[0]),
    )


class Dataset:
    def __init__(self, folder: Path) -> None:
        require("lerobot", "reading a LeRobot dataset")
        self._folder = folder
        with reading(folder / lerobot.INFO_FILE) as path:
            self._info = json.loads(path.read_bytes())
            if not (version := self._info["codebase_version"]).startswith("v3."):
                raise InputError(
                    f"{folder} is a LeRobot dataset of version {version}, and handiwork reads "
                    f"{lerobot.VERSION}. LeRobot's convert_dataset_v21_to_v30 script upgrades v2.1"
                )
            self.features = {name: f["dtype"] for name, f in self._info["features"].items()}
            self._totals = int(self._info["total_episodes"]), int(self._info["total_frames"])
        with reading(folder / lerobot.TASKS_FILE) as path:
            table = _table(path).to_pydict()
            numbers = table.pop("task_index")  # pandas gives the other column various names
            self.labels = dict(zip(numbers, map(str, next(iter(table.values()))), strict=True))
        self._stated: dict[str, str] = {}  # tasks, by label
        if (notes := folder / lerobot.NOTES_FILE).exists():
            with reading(notes):
                self._read_notes(notes)
        self._numbered = (
            self._info.get("robot_type") == lerobot.ROBOT and "task_id" in self.features
        )

    def _read_notes(self, path: Path) -> None:
        notes = json.loads(path.read_bytes())
        version = check_integer(f"{path}: format_version", notes.get("format_version", 1), 1, 10**6)
        check_version(path, lerobot.NOTES_KIND, version)
        known = list(self.labels.values())
        for task, label in notes["labels"].items():
            # A file that we wrote has a source, and LeRobot may have renamed a label since.
            if label not in known and "source" not in notes:
                nearest = difflib.get_close_matches(str(label), known, n=1, cutoff=0)
                raise InputError(f"{path}: no label is {label!r}; the nearest is {nearest[0]!r}")
            if self._stated.setdefault(label, task) != task:
                raise InputError(f"{path} gives two tasks the label {label!r}")

    def task_of(self, steps: Arrays) -> tuple[str | None, str]:
        """An episode's task, if the dataset tells, and its label."""
        with reading(self._folder / lerobot.TASKS_FILE):
            label = self.labels[steps["task_index"].flat[0]]
        stated = self._stated.get(label)
        task = metaworld_task(stated or label) or stated
        if not task and self._numbered:
            task = dict(enumerate(lerobot.TASK_IDS)).get(steps["task_id"].flat[0])
        return task, label

    def episodes(self, names: Sequence[str]) -> Iterator[Arrays]:
        names = ["episode_index", "task_index", *["task_id"] * self._numbered, *names]
        for path in sorted(self._folder.glob(lerobot.DATA_TABLES)):
            with reading(path):
                table = _table(path, names)
                columns = {name: _numbers(path, name, table[name]) for name in names}
            starts = np.flatnonzero(np.diff(columns["episode_index"].ravel(), prepend=-1))
            for first, end in pairwise([*starts, len(table)]):
                yield {name: column[first:end] for name, column in columns.items()}

    def check_files(self) -> None:
        """Refuse missing and short files before any episode is read."""
        rows: dict[Path, int] = {}
        listed = list(self._listed(["data/chunk_index", "data/file_index"]))
        for path, episode in listed:
            with reading(path):
                table = self._folder / _numbered(lerobot.DATA_PATH, "data", episode)
                rows[table] = rows.get(table, 0) + episode["length"]
        self._check_count(self._folder / "meta/episodes", len(listed), self._totals[0], "episodes")
        self._check_tables(rows)
        frames: dict[Path, int] = {}
        for key in (name for name, dtype in self.features.items() if dtype == "video"):
            for video, end, _, number in self.clips(key):
                if not video.is_file():
                    raise InputError(f"{video} is missing, and with it episode {number}; {AGAIN}")
                if video not in frames:
                    frames[video] = ffmpeg.count_frames(video)
                if frames[video] < end:
                    raise InputError(
                        f"{video} has {frames[video]:,} readable frames, and episode {number} ends "
                        f"at frame {end:,}; {AGAIN}"
                    )

    def clips(self, key: str) -> Iterator[Clip]:
        names = [f"videos/{key}/{name}" for name in ("chunk_index", "file_index", "to_timestamp")]
        for path, episode in self._listed(names):
            with reading(path):
                numbers = int(episode["length"]), int(episode["episode_index"])
                clip = Clip(*self._video(key, episode), *numbers)
            yield clip

    @property
    def total_frames(self) -> int:
        return self._totals[1]

    def shape_of(self, feature: str) -> list[int]:
        return list(map(int, self._info["features"][feature]["shape"]))

    def _listed(self, names: Sequence[str]) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Each row of the episode tables, after its file."""
        for path in sorted(self._folder.glob(lerobot.EPISODE_TABLES)):
            with reading(path):
                rows = _table(path, ["episode_index", "length", *names]).to_pylist()
            yield from ((path, row) for row in rows)

    def _check_tables(self, wanted: Mapping[Path, int]) -> None:
        """LeRobot reads whichever tables there are, so their numbers only serve to name a fault."""
        from pyarrow.parquet import read_metadata

        def count(path: Path) -> int:
            with reading(path):
                return int(read_metadata(path).num_rows)

        if (total := sum(map(count, self._folder.glob(lerobot.DATA_TABLES)))) < self._totals[1]:
            for path, rows in wanted.items():
                self._check_count(path, count(path), rows, "rows")
            self._check_count(self._folder / "data", total, self._totals[1], "rows")

    def _video(self, key: str, episode: Mapping[str, Any]) -> tuple[Path, int]:
        """The file that holds an episode's frames, and where they end in it."""
        with reading(self._folder / lerobot.INFO_FILE) as info:
            template, fps = self._info["video_path"], float(self._info["fps"])
            plain = _VIDEO_TEMPLATE.fullmatch(template)
            if not plain or ".." in (name := _numbered(template, f"videos/{key}", episode, key)):
                raise InputError(f"{info}: video_path must be like {lerobot.VIDEO_PATH}")
        return self._folder / name, round(episode[f"videos/{key}/to_timestamp"] * fps)

    @staticmethod
    def _check_count(path: Path, found: int, wanted: int, unit: str) -> None:
        if found < wanted:
            raise InputError(f"{path} has {found:,} {unit}, and should have {wanted:,}; {AGAIN}")


def _numbered(template: str, group: str, episode: Mapping[str, Any], key: str = "") -> str:
    numbers = {name: int(episode[f"{group}/{name}"]) for name in ("chunk_index", "file_index")}
    return template.format(video_key=key, **numbers)


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    from pyarrow import ArrowException

    try:
        yield path
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} is missing; {AGAIN}") from None
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}") from None
    except (
        *(ArrowException, OSError, ValueError, TypeError, AttributeError, ArithmeticError),
        *(IndexError, RecursionError, StopIteration),
    ) as error:
        raise InputError(f"{path} is damaged: {str(error).strip()}") from None


def _table(path: Path, names: Sequence[str] | None = None) -> Any:
    """Only the named columns are read, which passes over pictures stored in the table."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, page_checksum_verification=True) as file:
        names = file.schema_arrow.names if names is None else names
        for name in sorted(set(names) - set(file.schema_arrow.names)):
            raise KeyError(name)
        if file.metadata.num_rows > MAX_ROWS:
            raise InputError(f"{path} has over {MAX_ROWS:,} rows; split it into more files")
        return file.read(names)


def _numbers(path: Path, name: str, column: Any) -> Any:
    """A column of numbers or of lists, as an array with a row for each step."""
    values = column.combine_chunks()
    if hasattr(values, "value_lengths"):
        if len(values.value_lengths().unique()) > 1:
            raise InputError(f"{path}: the rows of {name} differ in length")
        array = values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), -1)
    else:
        array = values.to_numpy(zero_copy_only=False)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: {name} must hold a number or a list of numbers in every row")
    return array
