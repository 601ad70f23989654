"""Showing one UR5 environment on the user's display."""

import copy
from typing import Any

import mujoco

from handiwork.sim.ur5.model import SPECTATOR, base_model, resize
from handiwork.sim.ur5.scene import Scene


class Window:
    """It opens with the first frame."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._renderer: Any = None

    def show(self, row: Any) -> None:
        if self._renderer is None:
            from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

            model = copy.copy(base_model(self._scene))
            self._renderer = MujocoRenderer(model, mujoco.MjData(model), SPECTATOR, 720, 720)
        model, data = self._renderer.model, self._renderer.data
        resize(model, self._scene, row["scales"])
        data.qpos[:] = row["qpos"]
        mujoco.mj_forward(model, data)
        self._renderer.render("human")

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
        self._renderer = None
