"""A UR5 scene under OpenGL. Only a worker process may import this."""

import copy
from collections.abc import Iterator
from typing import Any

import mujoco

from handiwork.sim.cameras import Camera
from handiwork.sim.pool import Floats
from handiwork.sim.ur5.model import SPECTATOR, base_model, resize
from handiwork.sim.ur5.rows import as_rows
from handiwork.sim.ur5.scenes import scene_of


def frames(task: str, camera: Camera, numbers: Floats) -> Iterator[Any]:
    scene, side = scene_of(task), camera.samples * camera.size[0]
    model, spectator = copy.copy(base_model(scene)), mujoco.MjvCamera()
    model.vis.global_.offheight = model.vis.global_.offwidth = side
    model.vis.quality.offsamples, data = 0, mujoco.MjData(model)
    for name, value in SPECTATOR.items():
        setattr(spectator, name, value)
    with mujoco.Renderer(model, side, side) as renderer:
        for row in as_rows(scene, numbers):
            resize(model, scene, row["scales"])
            data.qpos[:] = row["qpos"]
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, spectator)
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = camera.has_shadows
            yield camera.reduced(renderer.render()[None])[0].astype("u1")
