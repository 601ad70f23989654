"""The fast camera: turning one task's poses into jobs for the compiled loop."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import Camera, raster
from handiwork.sim.cameras.looks import load_looks
from handiwork.sim.cameras.painting import empty_layer, paint
from handiwork.sim.cameras.segments import hidden_sites, recoloured, segments
from handiwork.sim.metaworld.own.definition import Source
from handiwork.sim.metaworld.poses import Poser
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.metaworld.varying import resizable
from handiwork.sim.pool import Floats
from handiwork.sim.variation import LIGHTING, SIZE

_MOST_KEPT_PIXELS = 512**2  # of a layer with what never moves


class Easel:
    def __init__(self, source: Source) -> None:
        self._looks, self._poser = load_looks(source), Poser(load_model(source))
        raster.compile_painter()  # before several threads want it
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
        fovy = camera.fovy or (45.0 if camera.own_pose() else model.camera(camera.name).fovy[0])
        keeps = fixed and pixels <= _MOST_KEPT_PIXELS
        if not (layer := self._still_layers(camera) if keeps else {}):
            layer |= empty_layer(camera)
            if keeps:
                onto = {"ids": layer["still_ids"], "nearness": layer["still_nearness"]}
                paint(camera, fovy, arrays | layer | onto, range(still_count), None)
        faces = range(still_count if keeps else 0, everything)
        return partial(paint, camera, fovy, arrays | layer, faces, len(posed))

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
