"""The jobs of a process that draws with OpenGL.

It is a process apart because the back end is fixed once it loads, a bad driver can crash its
process, and the stock renderer spoils the frames of any other beside it.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
import safetensors.numpy
from gymnasium.error import DependencyNotInstalled
from PIL import Image, ImageOps

from handiwork.errors import InputError
from handiwork.files import load_arrays
from handiwork.sim.cameras import Camera
from handiwork.sim.cameras.opengl_scene import OpenGLScene
from handiwork.sim.gymnasium.spaces import env_actions
from handiwork.sim.pool import Floats
from handiwork.sim.suites import find_suite
from handiwork.sim.ur5.opengl import video_frames
from handiwork.sim.variation import NEUTRAL

_LARGEST_DRAWING = 720  # up to here, a video is drawn at twice the size to smooth its edges
_scenes: dict[str, OpenGLScene] = {}  # the last used is last


def probe(job: None) -> bool:
    """Draw an empty scene, which only a bad back end fails at."""
    with mujoco.Renderer(mujoco.MjModel.from_xml_string("<mujoco/>"), 8, 8) as renderer:
        return bool(renderer.render().size)


def render_frames(job: dict[str, Any]) -> None:
    """Write the stock frames of some poses to a file."""
    camera, scene = Camera(**job["camera"]), _scene(job["source"], job["kept_scenes"])
    images = [
        scene.render(camera, np.array(pose), job["hide_goal"], start=start)
        for pose, start in zip(job["poses"], job["starts"], strict=True)
    ]
    frames = {name: np.array([image[name] for image in images]) for name in camera.channels}
    safetensors.numpy.save_file(frames, job["out"])


def _scene(source: str, kept: int) -> OpenGLScene:
    if source not in _scenes and len(_scenes) >= kept:
        _scenes.pop(next(iter(_scenes))).close()
    _scenes[source] = _scenes.pop(source) if source in _scenes else OpenGLScene(source)
    return _scenes[source]


def render_video(path: str) -> None:
    """Read the job in ``path``, and write its RGB frames beside it, with the suffix ``.rgb``."""
    job, arrays = load_arrays(Path(path), "drawing")
    frames = _native(job, arrays["rows"]) if "rows" in arrays else _replayed(job, **arrays)
    with Path(path).with_suffix(".rgb").open("wb") as file:
        for frame in frames:
            file.write(frame.tobytes())


def _native(job: dict[str, Any], rows: Floats) -> Iterator[Any]:
    samples = 2 if 2 * job["size"] <= _LARGEST_DRAWING else 1
    camera = Camera(job["camera"], job["size"], shadows=job["shadows"], samples=samples)
    if find_suite(job["suite"]).spec.family == "ur5":
        yield from video_frames(job["task"], camera, rows)
        return
    with closing(OpenGLScene(find_suite(job["suite"]).source(job["task"]))) as scene:
        for row in rows:
            pose = np.append(job["drawn"] or NEUTRAL, row)
            yield scene.render(camera, pose, hide_goal=False, video=True)["rgb"]


def _replayed(job: dict[str, Any], actions: Floats, shown: Floats) -> Iterator[Image.Image]:
    """A Gymnasium environment's own pictures, before each of the steps in ``shown``."""
    name, steps = find_suite(job["suite"]).tasks[0], set(shown.tolist())
    try:
        with closing(gymnasium.make(name, render_mode="rgb_array", max_episode_steps=-1)) as env:
            env.reset(seed=job["seed"])
            for step, action in enumerate(env_actions(env.action_space, actions)):
                if step in steps:
                    image = Image.fromarray(np.asarray(env.render())).convert("RGB")
                    yield ImageOps.pad(image, (job["size"], job["size"]))
                env.step(action)
    except (DependencyNotInstalled, NotImplementedError, TypeError) as error:
        raise InputError(f"{name} cannot draw pictures: {error}") from None
