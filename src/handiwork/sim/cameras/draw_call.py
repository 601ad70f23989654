"""One draw call: the arrays of some frames, handed to the compiled rasterizer."""

import math

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.cameras import Camera, raster


def rasterize(
    camera: Camera, fovy: float, arrays: Arrays, faces: range, frames: int | None
) -> Arrays:
    """With no ``frames``, this only leaves the first pose's faces in ``ids``."""
    top, left, height, width = (camera.samples * number for number in camera.window)
    full_height, full_width = (camera.samples * side for side in camera.size)
    results = camera.blank(frames) if frames else {}
    vertices, face_count = len(arrays["vertices"]), len(arrays["faces"])
    scratch: Arrays = {
        "points": np.empty((2, vertices, 5)),
        "ids": np.empty(height * width, np.int32),
        "z_buffer": np.empty(height * width, np.float32),
        "colours": np.empty(2 * face_count + 2, np.int64),
        "lit": np.empty(2 * face_count + 2, np.uint8),
    }
    arrays = scratch | arrays | results
    job = (
        *(frames or 1, vertices, face_count, arrays["poses"].shape[1]),
        *(len(arrays["labels"]), arrays["lights"].shape[-2]),
        *(int(arrays["static_vertices"]) * bool(faces.start), faces.start, faces.stop),
        *(height, width, camera.samples, camera.has_shadows),
        full_height / 2 / math.tan(math.radians(fovy) / 2),
        *((full_width - 1) / 2 - left, (full_height - 1) / 2 - top),
        *(arrays[name].ctypes.data if name in arrays else 0 for name in raster.ARRAYS),
    )
    record = np.array(job, raster.JOB)
    raster.compile_rasterizer()(record.ctypes.data)
    return results


def empty_layer(camera: Camera) -> Arrays:
    """What a job draws over, before the static scenery is in it."""
    pixels = math.prod(camera.window[2:]) * camera.samples**2
    return {"static_ids": np.zeros(pixels, "i4"), "static_z_buffer": np.zeros(pixels, "f4")}
