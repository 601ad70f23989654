"""A UR5 scene under OpenGL: in a video, which a worker process renders, or in a window."""

import copy
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats
from handiwork.sim.ur5.model import base_model, resize
from handiwork.sim.ur5.rows import as_rows
from handiwork.sim.ur5.scene import Scene
from handiwork.sim.ur5.scenes import scene_of

_VIEW = {"lookat": np.array([0.46, 0, 0.15]), "distance": 1.25, "azimuth": 205, "elevation": -27}


def video_frames(task: str, camera: Camera, numbers: Floats) -> Iterator[Any]:
    scene, side = scene_of(task), camera.samples * camera.size[0]
    model, view = copy.copy(base_model(scene)), mujoco.MjvCamera()
    model.vis.global_.offheight = model.vis.global_.offwidth = side
    model.vis.quality.offsamples, data = 0, mujoco.MjData(model)
    for name, value in _VIEW.items():
        setattr(view, name, value)
    with mujoco.Renderer(model, side, side) as renderer:
        for row in as_rows(scene, numbers):
            _set_row(model, data, scene, row)
            renderer.update_scene(data, view)
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = camera.has_shadows
            yield camera.reduced(renderer.render()[None])[0].astype("u1")


class Window:
    """Shows one environment on the user's display."""

    def __init__(self, scene: Scene) -> None:
        from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

        self._scene, model = scene, copy.copy(base_model(scene))
        self._renderer: Any = MujocoRenderer(model, mujoco.MjData(model), _VIEW, 720, 720)
        self.close = self._renderer.close

    def show(self, row: Any) -> None:
        _set_row(self._renderer.model, self._renderer.data, self._scene, row)
        self._renderer.render("human")


def _set_row(model: Any, data: Any, scene: Scene, row: Any) -> None:
    resize(model, scene, row["scales"])
    data.qpos[:] = row["qpos"]
    mujoco.mj_forward(model, data)
