"""Recorded episodes as a protocol shows them, for a LeRobot dataset."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from handiwork.data.episodes import Demonstration
from handiwork.data.lerobot.writing import Frames, View
from handiwork.errors import InputError
from handiwork.evaluation.trials import Trial
from handiwork.sim.cameras.stock_camera import Frame, StockCamera, resized
from handiwork.sim.cameras.stock_frames import Shot, StockFrames
from handiwork.sim.factory import usable_cores
from handiwork.sim.suites import Suite
from handiwork.sim.variation import NEUTRAL

_FRAMES_AHEAD = 32  # enough for every process to draw while the video is encoded
_SMOOTH_SIZE = 480  # a smaller fast frame is the mean of several samples


@contextmanager
def view_of(trial: Trial, drawn: Callable[[float], None], fast: bool = False) -> Iterator[View]:
    """``drawn`` is told, frame by frame, what fraction of the episodes at hand is done."""
    protocol, suite = trial.protocol, trial.suite
    if not suite.spec.sawyer:
        raise InputError(f"--format lerobot is for Meta-World, not {suite.name}; use minari")
    assert trial.prompts
    labels = trial.prompts.sentences
    if protocol.camera is None:
        yield View(protocol.state_values, labels, None)
        return
    kind: Any = _FastFrames if fast else StockFrames
    renderer = kind(protocol.camera, trial.threads or usable_cores())

    def draw(episodes: Sequence[Demonstration]) -> Frames:
        total = sum(len(episode.actions) for episode in episodes)
        shots = (shot for episode in episodes for shot in _shots(episode, suite))
        for count, frame in enumerate(_in_order(renderer, shots)):
            drawn(count / total)
            yield frame

    with closing(renderer):
        yield View(protocol.state_values, labels, draw)


class _FastFrames:
    """Stands in for `StockFrames`."""

    def __init__(self, camera: StockCamera, threads: int) -> None:
        from handiwork.sim.cameras.fast import FastRenderer  # loads MuJoCo
        from handiwork.sim.metaworld.source import read_source

        samples = min(max(_SMOOTH_SIZE // camera.size, 1), 3)
        self._camera = replace(camera.drawn, mode="fast", shadows=True, samples=samples)
        self._resize, self._threads = camera.resize, ThreadPoolExecutor(threads, "handiwork-frames")
        self._renderer = lru_cache(4)(lambda source: FastRenderer(read_source(source)))

    def submit(self, shot: Shot) -> Future[Frame]:
        draw = self._renderer(shot.source).prepare(self._camera, shot.pose[None], shot.hide_goal)

        def frame() -> Frame:
            rgb = draw()["rgb"][0]
            return resized(rgb, self._resize) if self._resize else rgb

        return self._threads.submit(frame)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def _shots(episode: Demonstration, suite: Suite) -> Iterator[Shot]:
    if episode.rows is None:
        raise InputError(
            "only handiwork's own format has the simulator's states, which frames are drawn from; "
            "--protocol official writes a dataset without frames"
        )
    drawn = NEUTRAL if episode.drawn is None else episode.drawn
    for step in range(len(episode.actions)):
        pose, start = np.append(drawn, episode.rows.at(step)), None if step else episode.start
        yield Shot(suite.source(str(episode.task)), pose, suite.hides_goal, start)


def _in_order(renderer: StockFrames, shots: Iterable[Shot]) -> Frames:
    pending: deque[Future[Frame]] = deque()
    for shot in shots:
        pending.append(renderer.submit(shot))
        if len(pending) > _FRAMES_AHEAD:
            yield pending.popleft().result()
    for frame in pending:
        yield frame.result()
