"""The fast camera: turning one task's poses into draw calls."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import CHANNELS, Camera, raster
from handiwork.sim.cameras.draw_call import empty_layer, rasterize
from handiwork.sim.cameras.meshes import load_meshes
from handiwork.sim.cameras.randomization import light_turns, moved_cameras, textured
from handiwork.sim.cameras.segments import hidden_sites, recoloured, segments
from handiwork.sim.metaworld.poses import Kinematics
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.metaworld.source import Source
from handiwork.sim.metaworld.varying import resizable
from handiwork.sim.pool import Floats
from handiwork.sim.variation import CAMERA_POSE, LIGHT_DIRECTION, LIGHTING, SIZE, TEXTURE

_MOST_KEPT_PIXELS = 512**2  # of a layer with what never moves
_MOVING_SCENERY = [LIGHT_DIRECTION, CAMERA_POSE]  # in the frame, with its shadows


class FastRenderer:
    def __init__(self, source: Source) -> None:
        self._meshes, self._kinematics = load_meshes(source), Kinematics(load_model(source))
        raster.compile_rasterizer()  # before several threads want it
        self._site_labels = segments(self._kinematics.model).of_sites
        self._resizable = [one.body for one in resizable(self._kinematics.model)]
        self._static_layers: Callable[[Camera], Arrays] = lru_cache(maxsize=4)(lambda camera: {})

    def prepare(self, camera: Camera, poses: Floats, hide_goal: bool) -> Callable[[], Arrays]:
        """A call that draws these poses, and that can run on any thread."""
        model, meshes = self._kinematics.model, self._meshes
        hidden = hidden_sites(self._site_labels, camera.markers, hide_goal)
        arrays = meshes | self._placed(camera, poses)
        arrays |= {
            "shown": ~np.append(np.zeros(model.nbody, bool), hidden)[meshes["shape_parts"]],
            "tints": recoloured(meshes["shape_tints"], meshes["labels"], poses),
            "lighting": poses[:, LIGHTING].copy(),
            "lights": np.tile(meshes["lights"], (len(poses), 1, 1)),
        }
        if poses[:, LIGHT_DIRECTION].any():
            arrays["lights"][..., :3] = meshes["lights"][:, :3] @ light_turns(poses).mT
        pixels = math.prod(camera.window[2:]) * camera.samples**2
        fixed = camera.own_pose() or model.camera(camera.name).bodyid[0] == 0
        static_count, everything = int(meshes["static_faces"]), len(meshes["faces"])
        fovy = camera.fovy or (45.0 if camera.own_pose() else model.camera(camera.name).fovy[0])
        keeps = fixed and pixels <= _MOST_KEPT_PIXELS and not poses[:, _MOVING_SCENERY].any()
        if not (layer := self._static_layers(camera) if keeps else {}):
            layer |= empty_layer(camera)
            if keeps:
                onto = {"ids": layer["static_ids"], "z_buffer": layer["static_z_buffer"]}
                rasterize(camera, fovy, arrays | layer | onto, range(static_count), None)
        faces = range(static_count if keeps else 0, everything)
        if not (poses[:, TEXTURE].any() and "rgb" in camera.channels):
            return partial(rasterize, camera, fovy, arrays | layer, faces, len(poses))

        def with_textures() -> Arrays:
            whole = replace(camera, channels=CHANNELS)
            frames = rasterize(whole, fovy, arrays | layer, faces, len(poses))
            frames["rgb"] = textured(frames, camera, fovy, arrays["camera_poses"], poses)
            return {channel: frames[channel] for channel in camera.channels}

        return with_textures

    def _placed(self, camera: Camera, poses: Floats) -> Arrays:
        model, data = self._kinematics.model, self._kinematics.data
        parts = np.empty((len(poses), model.nbody + model.nsite, 12))
        camera_poses = np.empty((len(poses), 12))
        bodies, sites, own = parts[:, : model.nbody], parts[:, model.nbody :], camera.own_pose()
        place, axes = own or (data.camera(camera.name).xpos, data.camera(camera.name).xmat)
        for index, pose in enumerate(poses):
            self._kinematics.set_pose(pose)
            bodies[index, :, :9], bodies[index, :, 9:] = data.xmat, data.xpos
            sites[index, :, :9], sites[index, :, 9:] = data.site_xmat, data.site_xpos
            camera_poses[index, :9], camera_poses[index, 9:] = (
                axes.ravel(),
                camera.moved_to or place,
            )
        if poses[:, CAMERA_POSE].any():
            camera_poses = moved_cameras(camera_poses, poses)
        bodies[:, self._resizable, :9] *= poses[:, SIZE, None, None]
        if camera.turned:
            camera_poses[:, [0, 1, 3, 4, 6, 7]] *= -1.0
        return {"poses": parts, "camera_poses": camera_poses}
