"""The pool of a UR5 scene: a row for each environment, stepped on threads."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.sim.actions import Actions
from handiwork.sim.cameras import MAX_SIDE, Camera, as_camera
from handiwork.sim.pool import Floats, Ints, Observations
from handiwork.sim.seeding import SeededPool
from handiwork.sim.spec import PoolSpec, View
from handiwork.sim.ur5 import rows as layout
from handiwork.sim.ur5.names import read_name
from handiwork.sim.ur5.opengl import Window
from handiwork.sim.ur5.physics import Physics
from handiwork.sim.ur5.scene import ACTION_SIZES, STEP_SECONDS, SUCCESS_REWARD
from handiwork.sim.ur5.scenes import scene_of

if TYPE_CHECKING:
    from handiwork.sim.ur5.views import ViewRenderer

FIRST_TRAINING_GOAL = 2**20  # scoring plays the goals from 0 up, and never gets this far
_TRACKING_LIMIT = 0.1  # radians that a joint may be kept from its target
_REWARD, _SUCCESS, _FAILURE = range(3)
_USUAL_CAMERA = Camera(size=240, channels=("rgb", "depth", "segmentation"))


class UR5Pool(SeededPool):
    """Each seed gives a layout."""

    def __init__(self, spec: PoolSpec, seed: int | None, view: View, threads: int) -> None:
        self.name, self.scene = read_name(spec.suite.name), scene_of(spec.suite.name)
        size = self.scene.observe(layout.world(self.scene, layout.start(self.scene, np.arange(1))))
        actions = Box(-1.0, 1.0, (ACTION_SIZES[spec.action_space or self.scene.action_space],))
        states = Box(-np.inf, np.inf, size.shape[1:], np.float64)
        super().__init__(spec, seed, view, threads, (states, actions))
        self._rows = np.zeros(self.num_envs, layout.row_type(self.scene))
        self._physics = Physics(self.scene, self.num_envs, threads)
        self.metadata["render_modes"], self.render_mode = ["rgb_array"], "rgb_array"
        self._window: Window | None = None
        self._renderer: ViewRenderer | None = None
        if view.camera and not self.name.views:
            raise InputError(f"{self.name} gives states; for frames, {self.name._replace(views=1)}")
        self._camera = _checked(view.camera or _USUAL_CAMERA) if self.name.views else None
        if self._camera:
            self._set_observation_space(self._frame_space(self._camera))

    def observations(self) -> Observations:
        if not self._camera:
            return super().observations()
        return {"observation": self._obs[:, : self.scene.arm_size].copy()} | self.frames()

    def frames(self, camera: Camera | None = None, envs: ArrayLike | None = None) -> Arrays:
        """With several views, each array has an axis for them after that of the environments."""
        self._check_started("frames()")
        chosen = self._check_envs(envs)
        camera, views = _checked(camera or self._camera or _USUAL_CAMERA), max(self.name.views, 1)
        rows = np.repeat(self._rows[chosen], views)
        frames = self.draw(camera, rows, np.arange(len(rows)) % views)
        shape = (len(chosen), views) if views > 1 else (len(chosen),)
        return {name: array.reshape(*shape, *array.shape[1:]) for name, array in frames.items()}

    def first_view(self, camera: Camera, envs: Ints) -> Arrays:
        return self.draw(camera, self._rows[envs], np.zeros(len(envs), np.int64))

    def draw(self, camera: Camera, rows: Any, views: Ints) -> Arrays:
        """One of the views of each row, which needs only its qpos, scales and seed."""
        from handiwork.sim.ur5.views import ViewRenderer, view_offsets  # loads Numba

        self._renderer = self._renderer or ViewRenderer(self.scene, self.threads)
        offsets = view_offsets(rows["seed"], views, self.name.randomised)
        return self._renderer.draw(camera, rows["qpos"], rows["scales"], offsets)

    def render(self) -> Any:
        self._check_started("render()")
        size = self._view.render_size or (480, 480)
        camera = Camera(size=size, samples=2 if 2 * max(size) <= MAX_SIDE else 1)
        return self.first_view(camera, np.arange(self.num_envs))["rgb"]

    def show(self) -> None:
        self._window = self._window or Window(self.scene)
        self._window.show(self._rows[0])

    def hide_frames(self) -> None:
        self._camera = None
        self._set_observation_space(Box(-np.inf, np.inf, self._obs.shape[1:], np.float64))

    def rows(self) -> Floats:
        return layout.as_numbers(self._rows).copy()

    def replay(self, env: int, seed: int, actions: Actions) -> Floats:
        envs = self._check_entry(env)
        self._begin_from_seed(envs, seed)
        for action in actions:
            self._obs[envs] = self._step(envs, action[None])[0]
        self._steps[env] = len(actions)
        return self.observations()

    def close_extras(self, **kwargs: Any) -> None:
        for part in self._physics, self._window, self._renderer:
            if part:
                part.close()

    def _frame_space(self, camera: Camera) -> Dict:
        seen = camera.spaces() | {"eye": Box(-np.inf, np.inf, (12,), np.float64)}
        if self.name.views > 1:
            seen = {name: batch_space(box, self.name.views) for name, box in seen.items()}  # type: ignore[misc]
        arm = Box(-np.inf, np.inf, (self.scene.arm_size,), np.float64)
        return Dict({"observation": arm, **seen})

    def _next_goals(self, envs: Ints) -> Ints:
        return self.np_random.integers(FIRST_TRAINING_GOAL, self.num_goals, size=len(envs))

    def _start(self, envs: Ints) -> Floats:
        if not len(envs):
            return self._obs[envs]
        self._rows[envs] = layout.start(self.scene, self._seeds()[envs])
        return self.scene.observe(layout.world(self.scene, self._rows[envs]))

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        obs, outcomes = self._obs.copy(), np.zeros((self.num_envs, 3))
        if len(envs := np.flatnonzero(~self.paused)):
            obs[envs], outcomes[envs] = self._step(envs, actions[envs])
        return obs, outcomes

    def _step(self, envs: Ints, actions: Actions) -> tuple[Floats, Floats]:
        rows = self._rows[envs]
        self._physics.step(envs, rows, actions)
        # MuJoCo meets an unstable state by resetting its data, clock included.
        if (broken := ~(rows["time"] > self._rows["time"][envs] + 0.9 * STEP_SECONDS)).any():
            raise self._diverged(int(envs[broken.argmax()]))
        world = layout.world(self.scene, rows)
        for env, prop, place in self.scene.perturbations(world, rows["seed"].astype(np.int64)):
            layout.put_down(self.scene, rows[env], prop, place)
            world = layout.world(self.scene, rows)
        successes, failures = self.scene.judge(world)
        failures |= ~successes & (np.abs(rows["joints"] - world.joints) > _TRACKING_LIMIT).any(1)
        self._rows[envs] = rows
        outcomes = np.column_stack([SUCCESS_REWARD * successes, successes, failures])
        return self.scene.observe(world), outcomes

    def _endings(self, outcomes: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return outcomes[:, _SUCCESS] + outcomes[:, _FAILURE] > 0, np.zeros(self.num_envs, bool)

    def _info(self, outcomes: Floats, mask: NDArray[np.bool_]) -> dict[str, Any]:
        success, failure = outcomes[:, _SUCCESS].copy(), outcomes[:, _FAILURE].copy()
        return {"success": success, "_success": mask, "failure": failure, "_failure": mask}

    def _state(self) -> Arrays:
        return super()._state() | {"rows": layout.as_numbers(self._rows)}


def _checked(camera: object) -> Camera:
    camera = as_camera(camera)
    if camera.mode != "fast" or camera.position or camera.name != Camera.name:
        raise InputError("a UR5 scene places its own cameras; leave name, position and mode out")
    return camera
