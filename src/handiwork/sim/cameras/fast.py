"""The fast camera: turning one task's poses into jobs for the compiled loop."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import Camera, raster
from handiwork.sim.cameras.looks import load_looks
from handiwork.sim.cameras.segments import hidden_sites, recoloured, segments
from handiwork.sim.metaworld.poses import Poser
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.metaworld.varying import resizable
from handiwork.sim.pool import Floats
from handiwork.sim.variation import LIGHTING, SIZE

_MOST_KEPT_PIXELS = 512**2  # of a layer with what never moves


class Easel:
    def __init__(self, source: str) -> None:
        self._looks, self._poser = load_looks(source), Poser(load_model(source))
        self._paint = raster.compile_painter()
        self._site_labels = segments(self._poser.model).of_sites
        self._resizable = [one.body for one in resizable(self._poser.model)]
        self._still_layers: Callable[[Camera], Arrays] = lru_cache(maxsize=4)(lambda camera: {})

    def prepare(self, camera: Camera, posed: Floats, hide_goal: bool) -> Callable[[], Arrays]:
        """A call that draws these poses, and that can run on any thread."""
        model, looks = self._poser.model, self._looks
        hidden = hidden_sites(self._site_labels, camera.markers, hide_goal)
        arrays = looks | self._placed(camera, posed)
        arrays |= {
            "shown": ~np.append(np.zeros(model.nbody, bool), hidden)[looks["shape_parts"]],
            "tints": recoloured(looks["shape_tints"], looks["labels"], posed),
            "lighting": posed[:, LIGHTING].copy(),
        }
        pixels = math.prod(camera.window[2:]) * camera.samples**2
        fixed = camera.own_pose() or model.camera(camera.name).bodyid[0] == 0
        still_count, everything = int(looks["still_faces"]), len(looks["faces"])
        keeps = fixed and pixels <= _MOST_KEPT_PIXELS
        if not (layer := self._still_layers(camera) if keeps else {}):
            layer |= {"still_ids": np.zeros(pixels, "i4"), "still_nearness": np.zeros(pixels, "f4")}
            if keeps:
                onto = {"ids": layer["still_ids"], "nearness": layer["still_nearness"]}
                self._run(camera, arrays | layer | onto, range(still_count), None)
        faces = range(still_count if keeps else 0, everything)
        return partial(self._run, camera, arrays | layer, faces, len(posed))

    def _placed(self, camera: Camera, posed: Floats) -> Arrays:
        model, data = self._poser.model, self._poser.data
        poses, eyes = (
            np.empty((len(posed), model.nbody + model.nsite, 12)),
            np.empty((len(posed), 12)),
        )
        bodies, sites, own = poses[:, : model.nbody], poses[:, model.nbody :], camera.own_pose()
        place, axes = own or (data.camera(camera.name).xpos, data.camera(camera.name).xmat)
        for index, pose in enumerate(posed):
            self._poser.take(pose)
            bodies[index, :, :9], bodies[index, :, 9:] = data.xmat, data.xpos
            sites[index, :, :9], sites[index, :, 9:] = data.site_xmat, data.site_xpos
            eyes[index, :9], eyes[index, 9:] = axes.ravel(), place
        bodies[:, self._resizable, :9] *= posed[:, SIZE, None, None]
        if camera.turned:
            eyes[:, [0, 1, 3, 4, 6, 7]] *= -1.0
        return {"poses": poses, "eyes": eyes}

    def _run(self, camera: Camera, arrays: Arrays, faces: range, frames: int | None) -> Arrays:
        """With no ``frames``, this only leaves the first pose's faces in ``ids``."""
        top, left, height, width = (camera.samples * number for number in camera.window)
        full_height, full_width = (camera.samples * side for side in camera.size)
        results = camera.blank(frames) if frames else {}
        vertices, face_count = len(arrays["vertices"]), len(arrays["faces"])
        scratch: Arrays = {
            "points": np.empty((2, vertices, 5)),
            "ids": np.empty(height * width, np.int32),
            "nearness": np.empty(height * width, np.float32),
            "colours": np.empty(2 * face_count + 2, np.int64),
            "lit": np.empty(2 * face_count + 2, np.uint8),
        }
        arrays = scratch | arrays | results
        model = self._poser.model
        fovy = camera.fovy or (45.0 if camera.own_pose() else model.camera(camera.name).fovy[0])
        job = (
            *(frames or 1, vertices, face_count, arrays["poses"].shape[1]),
            *(len(arrays["labels"]), len(arrays["lights"])),
            *(int(arrays["still_vertices"]) * bool(faces.start), faces.start, faces.stop),
            *(height, width, camera.samples, bool(frames) and camera.has_shadows),
            full_height / 2 / math.tan(math.radians(fovy) / 2),
            *((full_width - 1) / 2 - left, (full_height - 1) / 2 - top),
            *(arrays[name].ctypes.data if name in arrays else 0 for name in raster.ARRAYS),
        )
        record = np.array(job, raster.JOB)
        self._paint(record.ctypes.data)
        return results
