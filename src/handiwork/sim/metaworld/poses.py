"""A pose is all that a picture needs: an episode's drawn values, and then its row."""

from typing import Any

import mujoco
import numpy as np

from handiwork.sim.metaworld import rows
from handiwork.sim.pool import Floats
from handiwork.sim.variation import NEUTRAL

ROW = len(NEUTRAL)
ARM = slice(ROW + rows.QPOS, ROW + rows.QPOS + 9)  # seven joints and two fingers, in every scene
TARGET = slice(ROW + rows.TARGET, ROW + rows.TARGET + 3)


class Kinematics:
    """Forward kinematics on a model that it may change. ``data`` then has every position."""

    def __init__(self, model: Any) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        sizes = mujoco.mj_stateSize(model, rows.STATE), model.body_pos.size, model.site_pos.size
        self._edges = np.cumsum([ROW + rows.PHYSICS, *sizes]).tolist()

    def set_pose(self, pose: Floats) -> None:
        model, data, (state, bodies, sites, end) = self.model, self.data, self._edges
        model.body_pos.flat, model.site_pos.flat = pose[bodies:sites], pose[sites:end]
        mujoco.mj_setState(model, data, pose[state:bodies], rows.STATE)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
