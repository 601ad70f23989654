"""One pool's cameras. It shares no model, buffer or OpenGL context with another pool's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import Camera
from handiwork.sim.cameras.fast import FastRenderer
from handiwork.sim.cameras.opengl import StockRenderer
from handiwork.sim.metaworld.source import Source
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.threads import Threads

_FRAMES_PER_JOB = 16


class CameraSet:
    def __init__(self, sources: Sequence[Source], threads: int) -> None:
        self._sources = sources
        self._fast: dict[Source, FastRenderer] = {}
        self._stock = StockRenderer()
        self._workers = Threads(threads, "camera")

    def draw(
        self,
        camera: Camera,
        task_ids: Ints,
        poses: Floats,
        hide_goal: bool,
        starts: Sequence[Floats | None] = (),
    ) -> Arrays:
        frames = camera.blank(len(poses))

        def keep(which: Ints, draw: Callable[[], Arrays]) -> None:
            for channel, array in draw().items():
                frames[channel][which] = array

        pending = []
        for task_id in np.unique(task_ids):
            source, own = self._sources[task_id], np.flatnonzero(task_ids == task_id)
            for which in np.split(own, range(_FRAMES_PER_JOB, len(own), _FRAMES_PER_JOB)):
                if camera.mode == "stock":
                    job = source.name, camera, poses[which], hide_goal
                    own_starts = [starts[index] for index in which] if starts else ()
                    keep(which, partial(self._stock.draw, *job, own_starts))
                    continue
                if source not in self._fast:
                    self._fast[source] = FastRenderer(source)
                rasterize = self._fast[source].prepare(camera, poses[which], hide_goal)
                pending.append(self._workers.submit(keep, which, rasterize))
        for drawing in pending:
            drawing.result()
        return frames

    def close(self) -> None:
        self._workers.close()
        self._stock.close()
