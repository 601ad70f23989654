"""A task's stock scene under OpenGL. Only a worker process may import this."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from handiwork.errors import HandiworkError
from handiwork.files import Arrays
from handiwork.sim.cameras import CHANNELS, FARTHEST, Camera
from handiwork.sim.cameras.randomization import light_turns, moved_cameras, textured
from handiwork.sim.cameras.segments import SKY, hidden_sites, recoloured, segments
from handiwork.sim.metaworld import poses
from handiwork.sim.metaworld.stock import goal_markers, new_env, start_episode
from handiwork.sim.metaworld.varying import resizable
from handiwork.sim.pool import Floats
from handiwork.sim.variation import CAMERA_POSE, COLOUR, LIGHT_DIRECTION, LIGHTING, SIZE, TEXTURE

_GEOM, _SITE = mujoco.mjtObj.mjOBJ_GEOM, mujoco.mjtObj.mjOBJ_SITE
_MOST_RENDERERS = 12  # each takes about 100 MB
_renderers: dict[tuple[Any, ...], Any] = {}  # the last used is last


class OpenGLScene:
    def __init__(self, source: str) -> None:
        self._env = new_env(source)
        self._kinematics = poses.Kinematics(model := self._env.model)
        self._labels = segments(model)
        self._resizable = [one.body for one in resizable(model)]
        self._usual = {
            name: getattr(model, name).copy()
            for name in ("site_rgba", "cam_pos", "cam_quat", "cam_fovy")
        }
        self._multisamples = model.vis.quality.offsamples

    def render(
        self,
        camera: Camera,
        pose: Floats,
        hide_goal: bool,
        video: bool = False,
        start: Sequence[float] | None = None,
    ) -> Arrays:
        """A ``video`` frame has its goal markers in place, and no reflections or multisampling.

        With ``start``, the frame is that of a reset on this goal vector.
        """
        camera_id = self._set_camera(camera, hide_goal)
        self._kinematics.set_pose(pose)
        data, frames = self._kinematics.data, {}
        if start:
            for _ in range(2):  # push's marker keeps a trace of the state before a reset
                start_episode(self._env, np.array(start))
            data = self._env.data
        for name, place in goal_markers(self._env, pose[poses.TARGET]).items() if video else ():
            data.site(name).xpos = place
        seen = data.camera(camera_id)
        view = np.append(seen.xmat, seen.xpos)[None]
        if pose[CAMERA_POSE]:
            view = moved_cameras(view, pose[None])
            seen.xmat, seen.xpos = view[0, :9], view[0, 9:]
        patterned = pose[TEXTURE] and "rgb" in camera.channels
        for channel in CHANNELS if patterned else camera.channels:
            renderer = self._renderer(camera, smooth=channel == "rgb" and not video)
            renderer.update_scene(data, camera_id)
            self._randomize(renderer.scene, pose)
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = camera.has_shadows
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = not video
            image = self._channel(renderer, channel)
            upright = image[::-1, ::-1] if camera.turned else image
            frames[channel] = camera.reduced(upright[None], channel).astype(image.dtype)
        if patterned:
            view[:, [0, 1, 3, 4, 6, 7]] *= -1.0 if camera.turned else 1.0
            fovy = self._kinematics.model.cam_fovy[camera_id]
            frames["rgb"] = textured(frames, camera, fovy, view, pose[None])
        return {channel: frames[channel][0] for channel in camera.channels}

    def close(self) -> None:
        for key in [key for key in _renderers if key[0] is self]:
            _free(key)

    def _set_camera(self, camera: Camera, hide_goal: bool) -> int:
        model = self._kinematics.model
        for name, values in self._usual.items():
            getattr(model, name)[:] = values
        model.site_rgba[hidden_sites(self._labels.of_sites, camera.markers, hide_goal), 3] = 0.0
        own = camera.own_pose()
        chosen = model.camera("topview" if own else camera.name)
        if own:
            chosen.pos = own[0]
            mujoco.mju_mat2Quat(chosen.quat, own[1].ravel())
        if camera.moved_to:
            chosen.pos = camera.moved_to
        chosen.fovy = camera.fovy or chosen.fovy
        return chosen.id

    def _randomize(self, scene: Any, pose: Floats) -> None:
        for light in scene.lights[: scene.nlight]:
            for part in light.ambient, light.diffuse, light.specular:
                part *= pose[LIGHTING]
            if pose[LIGHT_DIRECTION] and not light.headlight:
                turn = light_turns(pose[None])[0]
                light.pos, light.dir = turn @ light.pos, turn @ light.dir
        if pose[COLOUR] == 0.0 and pose[SIZE] == 1.0:
            return
        for shown in scene.geoms[: scene.ngeom]:
            label = self._label(np.array([shown.objid]), np.array([shown.objtype]))
            shown.rgba[:3] = recoloured(shown.rgba[None, :3], label, pose[None])[0, 0]
            model = self._kinematics.model
            if shown.objtype == _GEOM and model.geom_bodyid[shown.objid] in self._resizable:
                shown.mat *= pose[SIZE]

    def _label(self, ids: Any, kinds: Any) -> Any:
        labels, bodies = np.full(ids.shape, SKY, np.uint8), self._kinematics.model.geom_bodyid
        labels[kinds == _GEOM] = self._labels.of_bodies[bodies[ids[kinds == _GEOM]]]
        labels[kinds == _SITE] = self._labels.of_sites[ids[kinds == _SITE]]
        return labels

    def _channel(self, renderer: Any, channel: str) -> Any:
        renderer.disable_depth_rendering()
        renderer.disable_segmentation_rendering()
        if channel == "depth":
            renderer.enable_depth_rendering()
            return np.minimum(renderer.render(), np.float32(FARTHEST))
        if channel == "segmentation":
            renderer.enable_segmentation_rendering()
            return self._label(*np.moveaxis(renderer.render(), -1, 0))
        # Without a context, OpenGL ignores every call and leaves the array as it was.
        image = renderer.render(out=np.zeros((renderer.height, renderer.width, 3), np.uint8))
        if (code := mujoco.mjr_getError()) or not image.any():
            fault = f"reported error {code:#x}" if code else "drew a blank frame"
            raise HandiworkError(f"OpenGL {fault}; try another back end, as with MUJOCO_GL=osmesa")
        return image

    def _renderer(self, camera: Camera, smooth: bool) -> Any:
        """Multisampling smooths edges, and would blend the numbers of a segmentation."""
        height, width = (camera.samples * side for side in camera.size)
        key, model = (self, height, width, smooth), self._kinematics.model
        if key not in _renderers:
            if len(_renderers) >= _MOST_RENDERERS:
                _free(next(iter(_renderers)))
            model.vis.global_.offheight, model.vis.global_.offwidth = height, width
            model.vis.quality.offsamples = self._multisamples * smooth
            _renderers[key] = mujoco.Renderer(model, height, width)
        _renderers[key] = _renderers.pop(key)
        return _renderers[key]


def _free(key: tuple[Any, ...]) -> None:
    renderer = _renderers.pop(key)
    renderer._gl_context.make_current()  # or closing would free another's textures
    renderer.close()
