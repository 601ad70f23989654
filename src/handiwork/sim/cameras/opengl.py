"""Finding an OpenGL back end that works, and keeping a process that draws with it."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import safetensors.numpy

from handiwork.errors import HandiworkError
from handiwork.files import Arrays
from handiwork.processes import Worker, WorkerDiedError
from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats

Result = TypeVar("Result")
JOBS = "handiwork.sim.cameras.opengl_jobs"


class BackEnds:
    def __init__(self, preferred: str) -> None:
        usual = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("on",)
        self.names = list(dict.fromkeys(filter(None, (preferred.strip().lower(), *usual))))

    def attempt(self, work: Callable[[dict[str, str]], Result]) -> Result:
        """Call ``work`` with each one's environment variables, until its workers stay alive."""
        deaths = {}
        for name in self.names:
            try:
                result = work(_variables(name))
            except WorkerDiedError as error:
                deaths[name] = error
            else:
                self.names = [name]
                return result
        for name, death in deaths.items():
            if _draws(name):  # so the fault was the job's
                raise death
        reasons = (f"{name}: {death.reason}" for name, death in deaths.items())
        raise HandiworkError(
            "no OpenGL back end works here. On Debian or Ubuntu, run `apt install libosmesa6`; on "
            f"Fedora, `dnf install mesa-compat-libOSMesa`. Tried {'; '.join(reasons)}"
        )


def _variables(name: str) -> dict[str, str]:
    return {"MUJOCO_GL": name, "PYOPENGL_PLATFORM": name if name in ("egl", "osmesa") else ""}


def _draws(name: str) -> bool:
    with closing(Worker(f"{JOBS}:probe", _variables(name))) as worker, suppress(WorkerDiedError):
        return bool(worker.ask(None))
    return False


class StockRenderer:
    """Draws stock frames. Its process starts with the first."""

    def __init__(self, kept_scenes: int = 12) -> None:
        self._kept_scenes = kept_scenes
        self._back_ends = BackEnds(os.environ.get("MUJOCO_GL", ""))
        self._worker: Worker | None = None
        self._pid = os.getpid()

    def draw(
        self,
        source: str,
        camera: Camera,
        poses: Floats,
        hide_goal: bool,
        starts: Sequence[Floats | None] = (),
    ) -> Arrays:
        """``starts`` has each pose's ``start`` for `OpenGLScene.render`, if any has one."""
        if self._pid != os.getpid():  # forked: that process draws for the parent
            self._worker, self._pid = None, os.getpid()
        with TemporaryDirectory(prefix="handiwork-") as folder:
            out = Path(folder, "frames")
            job: dict[str, Any]
            job = {"source": source, "camera": asdict(camera), "poses": poses.tolist()}
            listed = [None if start is None else start.tolist() for start in starts]
            job |= {"hide_goal": hide_goal, "starts": listed or [None] * len(poses)}

            def ask(variables: dict[str, str]) -> None:
                self._worker = self._worker or Worker(f"{JOBS}:render_frames", variables)
                try:
                    self._worker.ask(job | {"kept_scenes": self._kept_scenes, "out": str(out)})
                except BaseException:
                    self.close()  # a late reply would be taken for the next job's
                    raise

            self._back_ends.attempt(ask)
            return safetensors.numpy.load(out.read_bytes())

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
