"""Drawing a protocol's frames in the background, with a process for each core."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import LifoQueue
from typing import NamedTuple

import numpy as np

from handiwork.errors import HandiworkError
from handiwork.processes import total_memory
from handiwork.sim.cameras.opengl import StockRenderer
from handiwork.sim.cameras.stock_camera import Frame, StockCamera, resized
from handiwork.sim.pool import Floats

SCENES_AT_ONCE = 4  # that a process keeps ready, at 200 MB each
_MAX_PROCESSES = 16
_BYTES_PER_PROCESS = 2 * 2**30  # twice what one takes, which leaves half for the policy
_ROUGHEST = 40  # mean difference of neighbouring pixels: under 10 in a scene, and 85 in noise
_SMALLEST_CHECKED = 64  # pixels a side; a smaller frame can be that rough, or of one colour


class Shot(NamedTuple):
    """All that one frame is drawn from."""

    source: str  # the task's name or file
    pose: Floats
    hide_goal: bool = False
    # The goal's vector, before an episode's first step. A stock reset leaves some bodies and
    # markers displayed where they were a moment before, so that frame needs the reset itself.
    start: Floats | None = None


class StockFrames:
    """Frames equal to Meta-World's ``render()``. Its processes start when needed."""

    def __init__(self, camera: StockCamera, processes: int) -> None:
        self.camera, self._drawn = camera, camera.drawn
        count = min(processes, _MAX_PROCESSES, max(1, total_memory() // _BYTES_PER_PROCESS))
        self._renderers = [StockRenderer(SCENES_AT_ONCE) for _ in range(count)]
        self._idle: LifoQueue[StockRenderer] = LifoQueue()
        for renderer in self._renderers:
            self._idle.put(renderer)
        self._threads = ThreadPoolExecutor(len(self._renderers), "handiwork-frames")

    def submit(self, shot: Shot) -> Future[Frame]:
        return self._threads.submit(self._draw, shot)

    def draw(self, shots: Sequence[Shot]) -> Frame:
        return np.array([frame.result() for frame in list(map(self.submit, shots))])

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        for renderer in self._renderers:
            renderer.close()

    def _draw(self, shot: Shot) -> Frame:
        job = shot.source, self._drawn, shot.pose[None], shot.hide_goal, [shot.start]
        renderer = self._idle.get()
        try:
            frame = renderer.draw(*job)["rgb"][0]
        finally:
            self._idle.put(renderer)
        if fault := _fault(frame):
            raise HandiworkError(
                f"a frame of {Path(shot.source).name} came out {fault}, and was not used; check "
                "that the camera faces the scene, or try another OpenGL back end, as with "
                "MUJOCO_GL=osmesa"
            )
        return resized(frame, self.camera.resize) if self.camera.resize else frame


def _fault(frame: Frame) -> str | None:
    """The marks of a lost OpenGL context, or of a driver that is out of memory."""
    if min(frame.shape[:2]) < _SMALLEST_CHECKED:
        return None
    if (frame == frame[0, 0]).all():
        return "blank"
    if (~frame.any(axis=(1, 2))).mean() > 0.1:
        return "partly black"
    roughness = np.abs(np.diff(frame[::8].astype(np.int16), axis=1)).mean()
    return "as noise" if roughness > _ROUGHEST else None
