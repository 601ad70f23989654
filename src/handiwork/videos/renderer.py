"""Rendering recorded episodes in worker processes, with whichever OpenGL back end works."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from PIL import Image

from handiwork.data.episodes import Demonstration
from handiwork.files import save_arrays
from handiwork.processes import in_processes
from handiwork.progress import Progress
from handiwork.settings import OneOf, Settings, Whole
from handiwork.sim.cameras import CAMERAS
from handiwork.sim.cameras.opengl import JOBS, BackEnds
from handiwork.sim.factory import usable_cores

MAX_FRAMES = 500  # a longer episode is sped up
_MAX_PROCESSES = 8


@dataclass(frozen=True)
class VideoSettings(Settings):
    camera: Annotated[str, OneOf(CAMERAS)] = CAMERAS[0]
    size: Annotated[int, Whole(32, 2048)] = 480
    shadows: bool = False
    steps_per_frame: Annotated[int, Whole(1, 500)] = 2


@dataclass(frozen=True)
class Clip:
    """An episode's frames, which stay on the disk."""

    episode: Demonstration
    steps: list[int]  # each frame shows the state before one of these
    size: int
    file: Path

    def frame(self, index: int) -> Image.Image:
        length = 3 * self.size**2
        with self.file.open("rb") as file:
            file.seek(index * length)
            return Image.frombytes("RGB", (self.size, self.size), file.read(length))

    def outcome(self, index: int) -> bool | None:
        """True from the first success on, False at a failed episode's end, and else None."""
        successes, last = self.episode.successes, index == len(self.steps) - 1
        if successes is not None and successes[: None if last else self.steps[index]].any():
            return True
        return False if last and self.episode.failed else None


def import_mujoco() -> None:
    """A ``MUJOCO_GL`` that does not work would break the import, though only workers draw."""
    if preferred := os.environ.pop("MUJOCO_GL", ""):
        import_module("mujoco")
        os.environ["MUJOCO_GL"] = preferred


class Renderer:
    def __init__(self, progress: bool = True) -> None:
        self._progress = progress
        self._back_ends = BackEnds(os.environ.get("MUJOCO_GL", ""))

    @contextmanager
    def render(
        self, episodes: Sequence[Demonstration], settings: VideoSettings
    ) -> Iterator[list[Clip]]:
        with TemporaryDirectory(prefix="handiwork-") as folder:
            jobs = [Path(folder, f"{number}.safetensors") for number in range(len(episodes))]
            clips = [_prepare(*pair, settings) for pair in zip(episodes, jobs, strict=True)]
            self._draw([str(job) for job in jobs])
            yield clips

    def _draw(self, jobs: list[str]) -> None:
        processes = min(usable_cores(), _MAX_PROCESSES)

        def work(variables: dict[str, str]) -> None:
            with closing(
                in_processes(f"{JOBS}:render_video", jobs, processes, variables)
            ) as finished:
                for count, _ in enumerate(finished, start=1):
                    bar.update(count / len(jobs), f"{count}/{len(jobs)} episodes")

        with Progress("Drawing", self._progress) as bar:
            self._back_ends.attempt(work)


def _prepare(episode: Demonstration, job: Path, settings: VideoSettings) -> Clip:
    length = len(episode.actions)
    stride = max(settings.steps_per_frame, math.ceil(length / MAX_FRAMES))
    steps = [*range(0, length - 1, stride), length - 1]
    header = asdict(settings) | {"task": episode.task, "suite": episode.suite}
    if episode.rows is None:
        header["seed"] = episode.seed
        save_arrays(job, "drawing", header, {"actions": episode.actions, "shown": np.array(steps)})
    else:
        header["drawn"] = None if episode.drawn is None else episode.drawn.tolist()
        rows = np.array([episode.rows.at(step) for step in steps])
        save_arrays(job, "drawing", header, {"rows": rows})
    return Clip(episode, steps, settings.size, job.with_suffix(".rgb"))
