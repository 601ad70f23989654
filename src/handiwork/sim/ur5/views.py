"""The cameras of a UR5 scene: where they stand, and what they see."""

from typing import Any

import mujoco
import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import Camera, raster
from handiwork.sim.cameras.draw_call import empty_layer, rasterize
from handiwork.sim.cameras.meshes import meshes_of
from handiwork.sim.cameras.segments import ARM, GRIPPER, SCENERY, Segments
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.threads import Threads
from handiwork.sim.ur5.model import base_model, relative_scales
from handiwork.sim.ur5.scene import FOVY, WALL, Scene
from handiwork.sim.variation import uniform

_DISTANCE, _PITCH = 1.62, np.radians(28)
# The largest offsets of a randomised view: its target, distance, yaw, pitch and three walls.
_SPREADS = np.array([0.05, 0.05, 0.05, 0.05, np.radians(20), np.radians(6), 0.25, 0.25, 0.25])
_FRAMES_PER_JOB = 64


def view_offsets(seeds: Floats, views: Ints, randomised: bool) -> Floats:
    """How view number ``views`` of each episode differs from the usual one."""
    drawn = uniform(seeds[:, None] % 2**31, views[:, None], np.arange(len(_SPREADS)))
    return randomised * _SPREADS * (2.0 * drawn - 1.0)


def camera_poses(offsets: Floats) -> Floats:
    """Camera poses (n, 12): a matrix whose columns point right, up and back, then the place."""
    yaw, pitch = offsets[:, 4], _PITCH + offsets[:, 5]
    level = np.cos(pitch)
    back = np.column_stack([level * np.cos(yaw), level * np.sin(yaw), np.sin(pitch)])
    right = np.column_stack([-np.sin(yaw), np.cos(yaw), 0.0 * yaw])
    axes = np.stack([right, np.cross(back, right), back], axis=2)
    return np.hstack([axes.reshape(-1, 9), offsets[:, :3] + (_DISTANCE + offsets[:, 3:4]) * back])


class ViewRenderer:
    def __init__(self, scene: Scene, threads: int) -> None:
        self._scene, self._model, self._threads = scene, base_model(scene), threads
        self._data = mujoco.MjData(self._model)
        mujoco.mj_forward(self._model, self._data)
        self._meshes = meshes_of(self._model, self._data, _segments(self._model, scene), cell=4.0)
        self._props = [self._model.body(prop.name).id for prop in scene.props]
        self._workers = Threads(threads, "camera")
        raster.compile_rasterizer()  # before several threads want it

    def draw(self, camera: Camera, qpos: Floats, scales: Floats, offsets: Floats) -> Arrays:
        """The camera's channels, and each frame's ``eye``."""
        count, meshes = len(qpos), self._meshes
        camera.check_count(count)
        each = {"poses": self._poses(qpos, scales, offsets), "camera_poses": camera_poses(offsets)}
        shared = meshes | empty_layer(camera) | {"shown": np.ones(len(meshes["labels"]), bool)}
        size = min(_FRAMES_PER_JOB, -(-count // self._threads))
        shared |= {"tints": np.tile(meshes["shape_tints"], (size, 1, 1)), "lighting": np.ones(size)}
        shared["lights"] = np.tile(meshes["lights"], (size, 1, 1))

        def job(first: int) -> Arrays:
            own = {name: array[first : first + size] for name, array in each.items()}
            faces = range(len(meshes["faces"]))
            return rasterize(camera, camera.fovy or FOVY, shared | own, faces, len(own["poses"]))

        jobs = [self._workers.submit(job, first) for first in range(0, count, size)]
        parts = [done.result() for done in jobs]
        frames = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return frames | {"eye": each["camera_poses"]}

    def close(self) -> None:
        self._workers.close()

    def _poses(self, qpos: Floats, scales: Floats, offsets: Floats) -> Floats:
        model, data = self._model, self._data
        poses = np.empty((len(qpos), model.nbody + model.nsite, 12))
        bodies, sites = poses[:, : model.nbody], poses[:, model.nbody :]
        joints, turns, places = data.qpos, data.xmat, data.xpos
        for body, own in zip(bodies, qpos, strict=True):
            joints[:] = own
            mujoco.mj_kinematics(model, data)
            body[:, :9], body[:, 9:] = turns, places
        bodies[:, self._props, :9] *= relative_scales(self._scene, scales)[..., None]
        sites[..., :9], sites[..., 9:] = data.site_xmat, data.site_xpos
        sites[:, [0, 1, 2], [9, 10, 10]] += offsets[:, 6:]
        return poses


def _segments(model: Any, scene: Scene) -> Segments:
    names = ["sky", "table", "arm", "gripper", "wall", *(prop.name for prop in scene.props), "drop"]
    labels = np.full(model.nbody, len(names) - 1)
    labels[0], labels[1 : model.body("finger-1").id + 1] = SCENERY, ARM
    labels[model.body("gripper").id : model.body("finger-1").id + 1] = GRIPPER
    labels[[model.body(prop.name).id for prop in scene.props]] = range(WALL + 1, len(names) - 1)
    return Segments(names, labels, np.full(model.nsite, WALL))
