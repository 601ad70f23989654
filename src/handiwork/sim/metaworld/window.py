"""A window on the user's display, which shows poses of one task and reads the keyboard."""

import time
import warnings
from collections import deque
from typing import Any

import glfw
import mujoco

from handiwork.errors import InputError
from handiwork.sim.metaworld import poses
from handiwork.sim.metaworld.source import Source
from handiwork.sim.metaworld.stock import goal_markers, new_env
from handiwork.sim.pool import Floats

_SIZE = 800, 600
_STEP_SECONDS = 0.0125
_SECONDS_BETWEEN_FRAMES = 0.03
# Each view's azimuth and elevation. In the first, x goes right and y away.
_VIEWS = ((90, -50), (140, -25), (180, -10), (90, -89))


class Window:
    """Tab changes the view. Once the user has closed it, it draws nothing."""

    def __init__(self, source: Source) -> None:
        self.source, self._env = source, new_env(source)
        self._kinematics = poses.Kinematics(model := self._env.model)
        with warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always")
            self._window: Any = glfw.init() and glfw.create_window(*_SIZE, "handiwork", None, None)
        if not self._window:
            reason = complaints[0].message if complaints else "GLFW gave none"
            raise InputError(f"cannot open a window with OpenGL on this display: {reason}")
        glfw.make_context_current(self._window)
        glfw.swap_interval(0)
        glfw.set_key_callback(self._window, self._on_key)
        model.vis.quality.shadowsize = 1024
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        self._scene, self._camera = mujoco.MjvScene(model, 10_000), mujoco.MjvCamera()
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._camera.lookat, self._camera.distance = (0.0, 0.7, 0.1), 0.8
        self._view, self._due, self._drawn = 0, 0.0, 0.0
        self._typed: deque[int] = deque(maxlen=100)

    @property
    def closed(self) -> bool:
        return not self._window

    def show(self, pose: Floats) -> None:
        """Show a step in real time, leaving out the frames that there is no time for."""
        now = time.monotonic()
        self._due = max(self._due, now - 1.0) + _STEP_SECONDS if self._due else now
        if self._window:
            time.sleep(max(self._due - now, 0.0))
        if time.monotonic() - self._drawn > _SECONDS_BETWEEN_FRAMES:
            self.draw(pose)

    def draw(self, pose: Floats, labels: str = "", values: str = "") -> None:
        """``labels`` and ``values`` are two columns of text, in the top left corner."""
        if not self._window:
            return
        self._kinematics.set_pose(pose)
        model, data, camera = self._kinematics.model, self._kinematics.data, self._camera
        for name, place in goal_markers(self._env, pose[poses.TARGET]).items():
            data.site(name).xpos = place
        camera.azimuth, camera.elevation = _VIEWS[self._view % len(_VIEWS)]
        everything = mujoco.mjtCatBit.mjCAT_ALL
        glfw.make_context_current(self._window)
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, camera, everything, self._scene
        )
        area = mujoco.MjrRect(0, 0, *glfw.get_framebuffer_size(self._window))
        mujoco.mjr_render(area, self._scene, self._context)
        font, corner = mujoco.mjtFont.mjFONT_NORMAL, mujoco.mjtGridPos.mjGRID_TOPLEFT
        mujoco.mjr_overlay(font, corner, area, labels, values, self._context)
        glfw.swap_buffers(self._window)
        glfw.poll_events()
        self._drawn = time.monotonic()
        if glfw.window_should_close(self._window):
            self.close()

    def keys(self, names: list[str]) -> tuple[set[str], list[str]]:
        """Of the keys with these names in GLFW: those held now, and those typed since last time."""
        codes = {getattr(glfw, f"KEY_{name}"): name for name in names}
        held = {n for code, n in codes.items() if self._window and glfw.get_key(self._window, code)}
        typed = [codes[code] for code in self._typed if code in codes]
        self._typed.clear()
        return held, typed

    def close(self) -> None:
        if self._window:
            glfw.make_context_current(self._window)
            self._context.free()
            glfw.destroy_window(self._window)
        self._window = None

    def _on_key(self, window: Any, key: int, code: int, action: int, modifiers: int) -> None:
        if action == glfw.PRESS:
            self._typed.append(key)
            self._view += key == glfw.KEY_TAB
