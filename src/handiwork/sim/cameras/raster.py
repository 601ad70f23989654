"""The fast camera's compiled loop: a depth buffer of triangles, lit as MuJoCo's OpenGL lights them.

Triangles are filled in homogeneous coordinates (Olano and Greer, 1997), so those that reach behind
the camera need no clipping. Only the faces that end up visible are lit.
"""

import ctypes
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from handiwork.sim.cameras import FARTHEST
from handiwork.sim.jit import compilable, compile_to_c, pointer

_NEAREST = 0.02  # metres
_SKY = (0.5, 0.495, 0.48)

_COUNTS = ("frames", "vertex_count", "face_count", "part_count", "shape_count", "light_count")
_SIZES = ("first_vertex", "first_face", "last_face", "height", "width", "samples", "shadows")
ARRAYS = (
    *("vertices", "vertex_parts", "faces", "face_shapes", "texels", "materials", "labels"),
    *("lights", "shown", "still_ids", "still_nearness"),
    *("poses", "eyes", "tints", "lighting"),  # for each frame; a pose is a matrix, then a place
    *("points", "ids", "nearness", "colours", "lit"),  # scratch
    *("rgb", "depth", "segmentation"),  # the results; 0 for one that is not wanted
)
JOB = np.dtype(
    [
        *[(name, np.int64) for name in (*_COUNTS, *_SIZES)],
        *[(name, np.float64) for name in ("focal_length", "centre_x", "centre_y")],
        *[(name, np.intp) for name in ARRAYS],
    ],
    align=True,
)


@cache
def compile_painter() -> Callable[[int], None]:
    """`_paint` as a ctypes function, which runs without the GIL."""
    return ctypes.CFUNCTYPE(None, ctypes.c_ssize_t)(compile_to_c(_paint, types.void(types.intp)))


def _paint(job_address: int) -> None:
    """``ids`` holds twice the visible face's number from 1, and one more in a shadow; 0 is sky."""
    job = carray(pointer(job_address), 1, JOB)[0]
    pixels = job.height * job.width
    ids, nearness = carray(pointer(job.ids), pixels, np.int32), _singles(job.nearness, pixels)
    faces = carray(pointer(job.faces), (job.face_count, 3), np.int64)
    face_shapes = carray(pointer(job.face_shapes), job.face_count, np.int64)
    shown = carray(pointer(job.shown), job.shape_count, np.uint8)
    points = carray(pointer(job.points), (2, job.vertex_count, 5), np.float64)
    lights = carray(pointer(job.lights), (job.light_count, 8), np.float64)
    still_ids = carray(pointer(job.still_ids), pixels, np.int32)
    still_nearness = _singles(job.still_nearness, pixels)
    sun = -1
    for light in range(job.light_count):
        if job.shadows and lights[light, 7] and lights[light, 2] < 0.0:
            sun = light
    for frame in range(job.frames):
        for pixel in range(pixels):
            ids[pixel] = still_ids[pixel]
        for pixel in range(pixels):
            nearness[pixel] = still_nearness[pixel]
        _project(job, frame, points, lights, sun)
        for layer in range(1 + (sun >= 0)):
            for face in range(job.first_face, job.last_face):
                if shown[face_shapes[face]]:
                    corners = faces[face, 0], faces[face, 1], faces[face, 2]
                    _fill(job, points, layer, corners, 2 * face + 2, ids, nearness)
        _resolve(job, frame, ids, nearness, face_shapes)
        if job.rgb:
            _colour(job, frame, ids, sun)


@compilable
def _project(job: Any, frame: int, points: Any, lights: Any, sun: int) -> None:
    """Layer 0 gets the vertices, and layer 1 their shadows on the table."""
    vertices = carray(pointer(job.vertices), (job.vertex_count, 3), np.float64)
    parts = carray(pointer(job.vertex_parts), job.vertex_count, np.int64)
    poses = carray(pointer(job.poses), (job.frames, job.part_count, 12), np.float64)[frame]
    eye = carray(pointer(job.eyes), (job.frames, 12), np.float64)[frame]
    for index in range(job.first_vertex, job.vertex_count):
        x, y, z = _moved(poses, parts[index], vertices, index)
        for layer in range(1 + (sun >= 0)):
            if layer:
                fall = max(z, 0.0) / -lights[sun, 2]
                x, y, z = x + fall * lights[sun, 0], y + fall * lights[sun, 1], min(z, 0.0)
            a, b, c = x - eye[9], y - eye[10], z - eye[11]
            w = -(a * eye[2] + b * eye[5] + c * eye[8])
            u = job.centre_x * w + job.focal_length * (a * eye[0] + b * eye[3] + c * eye[6])
            v = job.centre_y * w - job.focal_length * (a * eye[1] + b * eye[4] + c * eye[7])
            points[layer, index, 0], points[layer, index, 1], points[layer, index, 2] = u, v, w
            points[layer, index, 3], points[layer, index, 4] = u / w, v / w


@compilable
def _moved(poses: Any, part: int, vertices: Any, index: int) -> tuple[float, float, float]:
    x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
    return (
        poses[part, 0] * x + poses[part, 1] * y + poses[part, 2] * z + poses[part, 9],
        poses[part, 3] * x + poses[part, 4] * y + poses[part, 5] * z + poses[part, 10],
        poses[part, 6] * x + poses[part, 7] * y + poses[part, 8] * z + poses[part, 11],
    )


@compilable
def _fill(job: Any, p: Any, layer: int, corners: Any, id_: int, ids: Any, nearness: Any) -> None:
    i, j, k = corners
    a = p[layer, i, 0], p[layer, i, 1], p[layer, i, 2]
    b = p[layer, j, 0], p[layer, j, 1], p[layer, j, 2]
    c = p[layer, k, 0], p[layer, k, 1], p[layer, k, 2]
    first, second, third = _cross(c, b), _cross(a, c), _cross(b, a)
    volume = _dot(a, first)
    if not volume > 0.0 or max(a[2], b[2], c[2]) < _NEAREST:  # it faces away, or is behind
        return
    top, bottom = 0.0, job.height - 1.0
    if min(a[2], b[2], c[2]) > 0.0:
        xs, ys = (
            (p[layer, i, 3], p[layer, j, 3], p[layer, k, 3]),
            (p[layer, i, 4], p[layer, j, 4], p[layer, k, 4]),
        )
        if np.ceil(max(min(xs), 0.0)) > min(max(xs), job.width - 1.0):
            return
        top, bottom = np.ceil(max(min(ys), top)), min(max(ys), bottom)
    if top > bottom:
        return
    slope, per_row, base = (
        (first[0] + second[0] + third[0]) / volume,
        (first[1] + second[1] + third[1]) / volume,
        (first[2] + second[2] + third[2]) / volume,
    )
    for row in range(int(top), int(bottom) + 1):
        left, right = _narrowed(first, row, 0.0, job.width - 1.0)
        left, right = _narrowed(second, row, left, right)
        left, right = _narrowed(third, row, left, right)
        if left > right:
            continue
        for column in range(math.ceil(left), int(right) + 1):
            pixel, near = np.uintp(row * job.width + column), slope * column + per_row * row + base
            if layer:
                ids[pixel] |= abs(near - nearness[pixel]) < 0.002 * near  # the table is seen here
            elif nearness[pixel] < near < 1.0 / _NEAREST:
                ids[pixel], nearness[pixel] = id_, near


@compilable
def _narrowed(edge: Any, row: int, left: float, right: float) -> tuple[float, float]:
    """The part of a row's span that is inside an edge."""
    rest = edge[1] * row + edge[2]
    if edge[0] > 0.0:
        return max(left, -rest / edge[0]), right
    if edge[0] < 0.0:
        return left, min(right, -rest / edge[0])
    return left, right if rest >= 0.0 else -1.0


@compilable
def _resolve(job: Any, frame: int, ids: Any, nearness: Any, face_shapes: Any) -> None:
    """Depth and segmentation, from the middle sample of each pixel."""
    if not (job.depth or job.segmentation):
        return
    step = job.samples
    shape = job.frames, job.height // step, job.width // step
    depth = carray(pointer(job.depth), shape, np.float32)
    segmentation = carray(pointer(job.segmentation), shape, np.uint8)
    labels = carray(pointer(job.labels), job.shape_count, np.int64)
    for row in range(shape[1]):
        for column in range(shape[2]):
            pixel = (row * step + step // 2) * job.width + column * step + step // 2
            if job.depth:
                depth[frame, row, column] = 1.0 / max(nearness[pixel], 1.0 / FARTHEST)
            if job.segmentation and ids[pixel] > 1:
                segmentation[frame, row, column] = labels[face_shapes[ids[pixel] // 2 - 1]]


@compilable
def _colour(job: Any, frame: int, ids: Any, sun: int) -> None:
    """A colour is packed into one number, 16 bits to a channel, so that samples add up at once."""
    step, count = job.samples, 2 * job.face_count + 2
    rgb = carray(pointer(job.rgb), (job.frames, job.height // step, job.width // step, 3), np.uint8)
    colours, lit = (
        carray(pointer(job.colours), count, np.int64),
        carray(pointer(job.lit), count, np.uint8),
    )
    for id_ in range(count):
        lit[id_] = 0
    for pixel in range(job.height * job.width):
        lit[np.uintp(ids[pixel])] = 1
    colours[0] = _packed(_SKY)
    for id_ in range(2, count):
        if lit[id_]:
            colours[id_] = _packed(_lighted(job, frame, id_ // 2 - 1, sun if id_ % 2 else -1))
    share = 1.0 / (step * step)
    for row in range(rgb.shape[1]):
        for column in range(rgb.shape[2]):
            total = 0
            for down in range(step):
                first = (row * step + down) * job.width + column * step
                for pixel in range(first, first + step):
                    total += colours[np.uintp(ids[np.uintp(pixel)])]
            for channel in range(3):
                rgb[frame, row, column, channel] = int(
                    (total >> 16 * channel & 0xFFFF) * share + 0.5
                )


@compilable
def _lighted(job: Any, frame: int, face: int, blocked: int) -> tuple[float, float, float]:
    vertices = carray(pointer(job.vertices), (job.vertex_count, 3), np.float64)
    faces = carray(pointer(job.faces), (job.face_count, 3), np.int64)
    part = carray(pointer(job.vertex_parts), job.vertex_count, np.int64)[faces[face, 0]]
    shape = carray(pointer(job.face_shapes), job.face_count, np.int64)[face]
    poses = carray(pointer(job.poses), (job.frames, job.part_count, 12), np.float64)[frame]
    eye = carray(pointer(job.eyes), (job.frames, 12), np.float64)[frame]
    lights = carray(pointer(job.lights), (job.light_count, 8), np.float64)
    material = carray(pointer(job.materials), (job.shape_count, 3), np.float64)[shape]
    a = _moved(poses, part, vertices, faces[face, 0])
    b = _moved(poses, part, vertices, faces[face, 1])
    c = _moved(poses, part, vertices, faces[face, 2])
    normal = _unit(_cross(_minus(b, a), _minus(c, a)))
    to_eye = _unit(_minus((eye[9], eye[10], eye[11]), a))
    matt = gloss = 0.0
    for index in range(job.light_count):
        along = lights[index, 0], lights[index, 1], lights[index, 2]
        if lights[index, 6]:  # the headlight
            along = -eye[2], -eye[5], -eye[8]
        matt += lights[index, 3]
        facing = -_dot(normal, along)
        if facing > 0.0 and index != blocked:
            matt += lights[index, 4] * facing
            glance = _dot(normal, _unit(_minus(to_eye, along)))
            if glance > 0.8:
                gloss += lights[index, 5] * math.exp(128.0 * material[1] * (glance - 1.0))
    lighting = carray(pointer(job.lighting), job.frames, np.float64)[frame]
    matt, gloss = lighting * matt + material[2], lighting * gloss * material[0]
    tint = carray(pointer(job.tints), (job.frames, job.shape_count, 3), np.float64)[frame, shape]
    texel = carray(pointer(job.texels), (job.face_count, 3), np.float64)[face]
    return (
        min(tint[0] * matt + gloss, 1.0) * texel[0],
        min(tint[1] * matt + gloss, 1.0) * texel[1],
        min(tint[2] * matt + gloss, 1.0) * texel[2],
    )


@compilable
def _packed(rgb: Any) -> int:
    return int(255 * rgb[0] + 0.5) | int(255 * rgb[1] + 0.5) << 16 | int(255 * rgb[2] + 0.5) << 32


@compilable
def _singles(address: int, count: int) -> Any:
    return carray(pointer(address), count, np.float32)


@compilable
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compilable
def _dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compilable
def _minus(a: Any, b: Any) -> Any:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compilable
def _unit(a: Any) -> Any:
    scale = 1.0 / math.sqrt(_dot(a, a) + 1e-30)
    return scale * a[0], scale * a[1], scale * a[2]
