"""Triangles for MuJoCo's shapes, counter-clockwise from outside, and fewer of them for meshes."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from handiwork.sim.pool import Floats, Ints

_AROUND = 14
_MOST_FACES = 600  # of one mesh


class Mesh(NamedTuple):
    vertices: Floats
    faces: Ints


def joined(meshes: list[Mesh]) -> Mesh:
    firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    faces = [mesh.faces + first for mesh, first in zip(meshes, firsts, strict=False)]
    return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


def sheet(size: Floats, cell: float, axis: int = 2, side: int = 1) -> Mesh:
    """One side of a box with these half-lengths, in cells of about that width."""
    across = [(axis + side) % 3, (axis - side) % 3]
    ticks = [np.linspace(-size[a], size[a], math.ceil(2 * size[a] / cell) + 1) for a in across]
    points = np.full((*map(len, ticks), 3), side * size[axis])
    points[..., across] = np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1)
    return _grid(points)


def box(size: Floats, cell: float) -> Mesh:
    return joined([sheet(size, cell, *side) for side in itertools.product(range(3), (1, -1))])


def cylinder(radius: float, half_length: float) -> Mesh:
    return _revolved(np.array([0, 1, 1, 0]) * radius, np.array([1, 1, -1, -1]) * half_length)


def capsule(radii: Floats, half_length: float) -> Mesh:
    """With no length, an ellipsoid."""
    angles = np.linspace(0, np.pi / 2, 5)
    out, up = np.sin(angles), np.cos(angles) * radii[2] + half_length
    vertices, faces = _revolved(np.append(out, out[::-1]), np.append(up, -up[::-1]))
    return Mesh(vertices * (radii[0], radii[1], 1.0), faces)


def simplified(mesh: Mesh) -> Mesh:
    """Merge the vertices within each cell of a grid, just coarse enough to leave few faces."""
    simpler, cell = mesh, np.ptp(mesh.vertices, axis=0).max() / 64
    while len(simpler.faces) > _MOST_FACES:
        cells = np.floor(mesh.vertices / cell).astype(np.int64) @ (1, 2**20, 2**40)
        _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
        sums = np.column_stack([np.bincount(merged, column) for column in mesh.vertices.T])
        faces = merged[mesh.faces]
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
        from_lowest = (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3
        faces = np.unique(np.take_along_axis(faces, from_lowest, axis=1), axis=0)
        simpler, cell = Mesh(sums / counts[:, None], faces), cell * 1.15
    return simpler


def _revolved(radii: Floats, heights: Floats) -> Mesh:
    """An outline from the top down, turned about z."""
    angles = np.linspace(0, 2 * np.pi, _AROUND + 1)
    x, y = radii[:, None] * np.cos(angles), radii[:, None] * np.sin(angles)
    return _grid(np.stack([x, y, np.broadcast_to(heights[:, None], x.shape)], axis=-1))


def _grid(points: Floats) -> Mesh:
    index = np.arange(points[..., 0].size).reshape(points.shape[:2])
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return Mesh(points.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))
