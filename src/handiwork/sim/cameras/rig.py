"""One pool's cameras. It shares no model, buffer or OpenGL context with another pool's."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import Camera
from handiwork.sim.cameras.fast import Easel
from handiwork.sim.cameras.opengl import Darkroom
from handiwork.sim.metaworld.own.definition import Definition, Source
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.threads import Threads

_FRAMES_PER_JOB = 16


class Rig:
    def __init__(self, sources: Sequence[Source], threads: int) -> None:
        self._sources = sources
        self._easels: dict[Source, Easel] = {}
        self._darkroom = Darkroom()
        self._painters = Threads(threads, "camera")

    def draw(self, camera: Camera, task_ids: Ints, posed: Floats, hide_goal: bool) -> Arrays:
        frames = camera.blank(len(posed))

        def keep(which: Ints, draw: Callable[[], Arrays]) -> None:
            for channel, array in draw().items():
                frames[channel][which] = array

        painting = []
        for task_id in np.unique(task_ids):
            source, own = self._sources[task_id], np.flatnonzero(task_ids == task_id)
            for which in np.split(own, range(_FRAMES_PER_JOB, len(own), _FRAMES_PER_JOB)):
                if camera.mode == "stock":
                    name = source.path if isinstance(source, Definition) else source
                    keep(which, partial(self._darkroom.draw, name, camera, posed[which], hide_goal))
                    continue
                if source not in self._easels:
                    self._easels[source] = Easel(source)
                paint = self._easels[source].prepare(camera, posed[which], hide_goal)
                painting.append(self._painters.submit(keep, which, paint))
        for job in painting:
            job.result()
        return frames

    def close(self) -> None:
        self._painters.close()
        self._darkroom.close()
