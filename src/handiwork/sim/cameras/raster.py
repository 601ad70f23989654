"""The fast camera's rasterizer: triangles in a depth buffer, lit as MuJoCo's OpenGL lights them.

Triangles are filled in homogeneous coordinates (Olano and Greer, 1997), so those that reach behind
the camera need no clipping. Only the faces that end up visible are shaded. The z-buffer holds
one over the depth, which is linear across a triangle on the screen.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray

from handiwork.sim.cameras import FARTHEST
from handiwork.sim.jit import compilable, compile_nogil, pointer

_NEAREST = 0.02  # metres
_SKY = (0.5, 0.495, 0.48)

_COUNTS = ("frames", "vertex_count", "face_count", "part_count", "shape_count", "light_count")
_SIZES = ("first_vertex", "first_face", "last_face", "height", "width", "samples", "shadows")
ARRAYS = (
    *("vertices", "vertex_parts", "faces", "face_shapes", "texels", "materials", "labels"),
    *("shown", "static_ids", "static_z_buffer"),
    # For each frame. A pose is a matrix, and then a place.
    *("poses", "camera_poses", "tints", "lighting", "lights"),
    *("points", "ids", "z_buffer", "colours", "lit"),  # scratch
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


def compile_rasterizer() -> Callable[[int], None]:
    return compile_nogil(_rasterize)


def _rasterize(job_address: int) -> None:
    """``ids`` holds twice the visible face's number from 1, and one more in a shadow; 0 is sky."""
    job = carray(pointer(job_address), 1, JOB)[0]
    pixels = job.height * job.width
    ids = carray(pointer(job.ids), pixels, np.int32)
    z_buffer = carray(pointer(job.z_buffer), pixels, np.float32)
    faces = carray(pointer(job.faces), (job.face_count, 3), np.int64)
    face_shapes = carray(pointer(job.face_shapes), job.face_count, np.int64)
    shown = carray(pointer(job.shown), job.shape_count, np.uint8)
    points = carray(pointer(job.points), (2, job.vertex_count, 5), np.float64)
    all_lights = carray(pointer(job.lights), (job.frames, job.light_count, 8), np.float64)
    static_ids = carray(pointer(job.static_ids), pixels, np.int32)
    static_z_buffer = carray(pointer(job.static_z_buffer), pixels, np.float32)
    for frame in range(job.frames):
        lights, sun = all_lights[frame], -1
        for light in range(job.light_count):
            if job.shadows and lights[light, 7] and lights[light, 2] < 0.0:
                sun = light
        for pixel in range(pixels):
            ids[pixel] = static_ids[pixel]
        for pixel in range(pixels):
            z_buffer[pixel] = static_z_buffer[pixel]
        _project(job, frame, points, lights, sun)
        for layer in range(1 + (sun >= 0)):
            for face in range(job.first_face, job.last_face):
                corners = faces[face, 0], faces[face, 1], faces[face, 2]
                if shown[face_shapes[face]] and (layer == 0 or _is_raised(points, corners)):
                    _fill(job, points, layer, corners, 2 * face + 2, ids, z_buffer)
        _resolve(job, frame, ids, z_buffer, face_shapes)
        if job.rgb:
            _colour(job, frame, ids, sun)


@compilable
def _project(job: Any, frame: int, points: Any, lights: Any, sun: int) -> None:
    """Layer 0 gets the vertices, and layer 1 their shadows on the table."""
    vertices = carray(pointer(job.vertices), (job.vertex_count, 3), np.float64)
    parts = carray(pointer(job.vertex_parts), job.vertex_count, np.int64)
    poses = carray(pointer(job.poses), (job.frames, job.part_count, 12), np.float64)[frame]
    view = carray(pointer(job.camera_poses), (job.frames, 12), np.float64)[frame]
    for index in range(job.first_vertex, job.vertex_count):
        x, y, z = _transformed(poses, parts[index], vertices, index)
        for layer in range(1 + (sun >= 0)):
            if layer:
                fall = max(z, 0.0) / -lights[sun, 2]
                x, y, z = x + fall * lights[sun, 0], y + fall * lights[sun, 1], min(z, 0.0)
            a, b, c = x - view[9], y - view[10], z - view[11]
            w = -(a * view[2] + b * view[5] + c * view[8])
            u = job.centre_x * w + job.focal_length * (a * view[0] + b * view[3] + c * view[6])
            v = job.centre_y * w - job.focal_length * (a * view[1] + b * view[4] + c * view[7])
            points[layer, index, 0], points[layer, index, 1], points[layer, index, 2] = u, v, w
            points[layer, index, 3], points[layer, index, 4] = u / w, v / w


@compilable
def _is_raised(points: Any, corners: Any) -> bool:
    """Whether a face is apart from its shadow. The table's own faces cast none."""
    apart = 0.0
    for corner in corners:
        apart += abs(points[1, corner, 0] - points[0, corner, 0])
    return apart > 1e-3


@compilable
def _transformed(poses: Any, part: int, vertices: Any, index: int) -> tuple[float, float, float]:
    x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
    return (
        poses[part, 0] * x + poses[part, 1] * y + poses[part, 2] * z + poses[part, 9],
        poses[part, 3] * x + poses[part, 4] * y + poses[part, 5] * z + poses[part, 10],
        poses[part, 6] * x + poses[part, 7] * y + poses[part, 8] * z + poses[part, 11],
    )


@compilable
def _fill(job: Any, p: Any, layer: int, corners: Any, id_: int, ids: Any, z_buffer: Any) -> None:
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
        xs = p[layer, i, 3], p[layer, j, 3], p[layer, k, 3]
        ys = p[layer, i, 4], p[layer, j, 4], p[layer, k, 4]
        if np.ceil(max(min(xs), 0.0)) > min(max(xs), job.width - 1.0):
            return
        top, bottom = np.ceil(max(min(ys), top)), min(max(ys), bottom)
    if top > bottom:
        return
    slope = (first[0] + second[0] + third[0]) / volume
    per_row = (first[1] + second[1] + third[1]) / volume
    base = (first[2] + second[2] + third[2]) / volume
    for row in range(int(top), int(bottom) + 1):
        left, right = _clip_span(first, row, 0.0, job.width - 1.0)
        left, right = _clip_span(second, row, left, right)
        left, right = _clip_span(third, row, left, right)
        if left > right:
            continue
        for column in range(math.ceil(left), int(right) + 1):
            pixel, near = np.uintp(row * job.width + column), slope * column + per_row * row + base
            if layer:
                ids[pixel] |= abs(near - z_buffer[pixel]) < 0.002 * near  # the table is seen here
            elif z_buffer[pixel] < near < 1.0 / _NEAREST:
                ids[pixel], z_buffer[pixel] = id_, near


@compilable
def _clip_span(edge: Any, row: int, left: float, right: float) -> tuple[float, float]:
    """The part of a row's span that is inside an edge."""
    rest = edge[1] * row + edge[2]
    if edge[0] > 0.0:
        return max(left, -rest / edge[0]), right
    if edge[0] < 0.0:
        return left, min(right, -rest / edge[0])
    return left, right if rest >= 0.0 else -1.0


@compilable
def _resolve(job: Any, frame: int, ids: Any, z_buffer: Any, face_shapes: Any) -> None:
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
                depth[frame, row, column] = 1.0 / max(z_buffer[pixel], 1.0 / FARTHEST)
            if job.segmentation and ids[pixel] > 1:
                segmentation[frame, row, column] = labels[face_shapes[ids[pixel] // 2 - 1]]


@compilable
def _colour(job: Any, frame: int, ids: Any, sun: int) -> None:
    """A colour is packed into one number, 16 bits to a channel, so that samples add up at once."""
    step, count = job.samples, 2 * job.face_count + 2
    rgb = carray(pointer(job.rgb), (job.frames, job.height // step, job.width // step, 3), np.uint8)
    colours = carray(pointer(job.colours), count, np.int64)
    lit = carray(pointer(job.lit), count, np.uint8)
    for id_ in range(count):
        lit[id_] = 0
    for pixel in range(job.height * job.width):
        lit[np.uintp(ids[pixel])] = 1
    colours[0] = _packed(_SKY)
    for id_ in range(2, count):
        if lit[id_]:
            colours[id_] = _packed(_shaded(job, frame, id_ // 2 - 1, sun, id_ % 2))
    share = 1.0 / (step * step)
    for row in range(rgb.shape[1]):
        for column in range(rgb.shape[2]):
            total = 0
            for down in range(step):
                first = (row * step + down) * job.width + column * step
                for pixel in range(first, first + step):
                    total += colours[np.uintp(ids[np.uintp(pixel)])]
            for channel in range(3):
                mean = (total >> 16 * channel & 0xFFFF) * share
                rgb[frame, row, column, channel] = int(mean + 0.5)


@compilable
def _shaded(job: Any, frame: int, face: int, sun: int, blocked: int) -> tuple[float, float, float]:
    """The light that casts shadows is a pass of its own, which OpenGL clamps apart and adds."""
    vertices = carray(pointer(job.vertices), (job.vertex_count, 3), np.float64)
    faces = carray(pointer(job.faces), (job.face_count, 3), np.int64)
    part = carray(pointer(job.vertex_parts), job.vertex_count, np.int64)[faces[face, 0]]
    shape = carray(pointer(job.face_shapes), job.face_count, np.int64)[face]
    poses = carray(pointer(job.poses), (job.frames, job.part_count, 12), np.float64)[frame]
    view = carray(pointer(job.camera_poses), (job.frames, 12), np.float64)[frame]
    lights = carray(pointer(job.lights), (job.frames, job.light_count, 8), np.float64)[frame]
    material = carray(pointer(job.materials), (job.shape_count, 3), np.float64)[shape]
    a = _transformed(poses, part, vertices, faces[face, 0])
    b = _transformed(poses, part, vertices, faces[face, 1])
    c = _transformed(poses, part, vertices, faces[face, 2])
    normal = _unit(_cross(_minus(b, a), _minus(c, a)))
    to_eye = _unit(_minus((view[9], view[10], view[11]), a))
    diffuse = specular = sunlight = glint = 0.0
    for index in range(job.light_count):
        along = lights[index, 0], lights[index, 1], lights[index, 2]
        if lights[index, 6]:  # the headlight
            along = -view[2], -view[5], -view[8]
        diffuse += lights[index, 3]
        facing = -_dot(normal, along)
        if facing > 0.0:
            highlight, shine = _dot(normal, _unit(_minus(to_eye, along))), 0.0
            if highlight > 0.8:
                shine = lights[index, 5] * math.exp(128.0 * material[1] * (highlight - 1.0))
            if index != sun:
                diffuse, specular = diffuse + lights[index, 4] * facing, specular + shine
            elif not blocked:
                sunlight, glint = lights[index, 4] * facing, shine
    lighting = carray(pointer(job.lighting), job.frames, np.float64)[frame]
    diffuse, specular = lighting * diffuse + material[2], lighting * specular * material[0]
    sunlight, glint = lighting * sunlight, lighting * glint * material[0]
    tint = carray(pointer(job.tints), (job.frames, job.shape_count, 3), np.float64)[frame, shape]
    texel = carray(pointer(job.texels), (job.face_count, 3), np.float64)[face]
    return (
        min((min(tint[0] * diffuse + specular, 1.0) + tint[0] * sunlight + glint) * texel[0], 1.0),
        min((min(tint[1] * diffuse + specular, 1.0) + tint[1] * sunlight + glint) * texel[1], 1.0),
        min((min(tint[2] * diffuse + specular, 1.0) + tint[2] * sunlight + glint) * texel[2], 1.0),
    )


@compilable
def _packed(rgb: Any) -> int:
    return int(255 * rgb[0] + 0.5) | int(255 * rgb[1] + 0.5) << 16 | int(255 * rgb[2] + 0.5) << 32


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
