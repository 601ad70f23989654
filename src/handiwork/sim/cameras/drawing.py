"""Drawing one episode into a file of raw frames.

This runs in a worker process: OpenGL's back end is fixed once it loads, a bad driver can crash
its process, and two renderers in one process spoil each other's frames.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.error import DependencyNotInstalled
from PIL import Image, ImageOps

from handiwork.errors import InputError
from handiwork.files import load_arrays
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.stock import goal_markers, new_env
from handiwork.sim.pool import Floats
from handiwork.sim.suites import find_suite

_UPSIDE_DOWN = ("corner", "corner2", "corner3", "corner4")
_OVERVIEW = {"lookat": (0.0, 0.66, 0.12), "distance": 1.25, "azimuth": 145.0, "elevation": -25.0}
_LARGEST_DRAWING = 720  # up to here, frames are drawn at twice the size to smooth their edges


def draw(path: str) -> None:
    """Read the job in ``path``, and write its RGB frames beside it, with the suffix ``.rgb``."""
    job, arrays = load_arrays(Path(path), "drawing", 1)
    frames = _metaworld(job, arrays["rows"]) if "rows" in arrays else _replayed(job, **arrays)
    with Path(path).with_suffix(".rgb").open("wb") as file:
        for frame in frames:
            file.write(frame.tobytes())


def _metaworld(job: dict[str, Any], states: Floats) -> Iterator[Image.Image]:
    env = new_env(job["task"])
    model, data = env.model, env.data
    scale = 2 if 2 * job["size"] <= _LARGEST_DRAWING else 1
    size = model.vis.global_.offwidth = model.vis.global_.offheight = scale * job["size"]
    model.vis.quality.offsamples = 0  # multisampling triples a software renderer's time
    camera = job["camera"]
    if camera == "overview":
        camera = mujoco.MjvCamera()
        for name, value in _OVERVIEW.items():
            setattr(camera, name, value)
    edges = np.cumsum([rows.PHYSICS, mujoco.mj_stateSize(model, rows.STATE), model.body_pos.size])
    with closing(mujoco.Renderer(model, size, size)) as renderer:
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = job["shadows"]
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        for row in states:
            fields, state, model.body_pos.flat, model.site_pos.flat = np.split(row, edges)
            mujoco.mj_setState(model, data, state, rows.STATE)
            mujoco.mj_forward(model, data)
            for name, position in goal_markers(env, fields[rows.TARGET :][:3]).items():
                data.site(name).xpos = position
            renderer.update_scene(data, camera)
            image = Image.fromarray(renderer.render()).reduce(scale)
            yield image.rotate(180) if job["camera"] in _UPSIDE_DOWN else image


def _replayed(job: dict[str, Any], actions: Floats, shown: Floats) -> Iterator[Image.Image]:
    """A Gymnasium environment's own pictures, before each of the steps in ``shown``."""
    name, steps = find_suite(job["suite"]).tasks[0], set(shown.tolist())
    try:
        with closing(gymnasium.make(name, render_mode="rgb_array", max_episode_steps=-1)) as env:
            space: Any = env.action_space
            env.reset(seed=job["seed"])
            for step, action in enumerate(actions):
                if step in steps:
                    image = Image.fromarray(np.asarray(env.render())).convert("RGB")
                    yield ImageOps.pad(image, (job["size"], job["size"]))
                env.step(
                    action.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)
                )
    except (DependencyNotInstalled, NotImplementedError, TypeError) as error:
        raise InputError(f"{name} cannot draw pictures: {error}") from None
