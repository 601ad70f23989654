"""A task's render meshes for the fast camera: some thousand flat-coloured triangles, and lights."""

from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from PIL import Image

from handiwork.files import Arrays
from handiwork.sim.cameras import shapes
from handiwork.sim.cameras.segments import ARM, SCENERY, Segments, segments
from handiwork.sim.metaworld.source import Source
from handiwork.sim.pool import Floats
from handiwork.sim.storage import stored

_GEOM = mujoco.mjtGeom
_FAINTEST = 0.3  # of what is drawn; there is no blending
_CELL, _TEXTURED_CELL = 0.25, 0.025  # metres


class _Shape(NamedTuple):
    """A geom or a site. It moves with a part: a body, or after all those, a site."""

    moves: bool
    part: int
    label: int
    mesh: shapes.Mesh
    texels: Floats
    tint: Floats
    material: tuple[float, float, float]


def load_meshes(source: Source) -> Arrays:
    """The arrays that `raster.JOB` names, with the faces that never move first."""
    if source.own:
        return _meshes(source)
    return stored(f"meshes/{source.key}", lambda: _meshes(source), Path(__file__).parent)


def _meshes(source: Source) -> Arrays:
    from handiwork.sim.metaworld.stock import new_env  # a slow import

    env = new_env(source)
    return meshes_of(env.model, env.data, segments(env.model))


def meshes_of(model: Any, data: Any, labels: Segments, cell: float = _CELL) -> Arrays:
    """Flat sides are cut into cells of about that width."""
    scene = mujoco.MjvScene(model, 10_000)
    options, everything = mujoco.MjvOption(), mujoco.mjtCatBit.mjCAT_ALL
    mujoco.mjv_updateScene(model, data, options, None, mujoco.MjvCamera(), everything, scene)
    drawn = []
    for shown in scene.geoms[: scene.ngeom]:
        is_site = shown.objtype == mujoco.mjtObj.mjOBJ_SITE
        known = is_site or shown.objtype == mujoco.mjtObj.mjOBJ_GEOM
        if not known or shown.rgba[3] < _FAINTEST or not (mesh := _mesh(model, shown, cell)):
            continue
        texels = _texels(model, shown, mesh)
        if is_site:
            moves, part, label = True, model.nbody + shown.objid, labels.of_sites[shown.objid]
        else:
            geom, turn = model.geom(shown.objid), np.empty(9)
            mujoco.mju_quat2Mat(turn, geom.quat)
            mesh = mesh._replace(vertices=mesh.vertices @ turn.reshape(3, 3).T + geom.pos)
            label = labels.of_bodies[part := geom.bodyid[0]]
            # Goals move the other fixed bodies.
            moves = model.body_weldid[part] > 0 or (part > 0 and label not in (SCENERY, ARM))
        material = shown.specular, shown.shininess, shown.emission
        drawn.append(_Shape(moves, part, label, mesh, texels, shown.rgba[:3].copy(), material))
    drawn.sort(key=lambda shape: shape.moves)
    whole, static = shapes.joined([s.mesh for s in drawn]), [s.mesh for s in drawn if not s.moves]
    vertex_counts, face_counts = np.array([list(map(len, shape.mesh)) for shape in drawn]).T
    return {
        "vertices": whole.vertices,
        "faces": whole.faces,
        "vertex_parts": np.repeat([shape.part for shape in drawn], vertex_counts).astype(np.int64),
        "face_shapes": np.repeat(np.arange(len(drawn)), face_counts),
        "texels": np.concatenate([shape.texels for shape in drawn]).astype(np.float64),
        "materials": np.array([shape.material for shape in drawn], np.float64),
        "labels": np.array([shape.label for shape in drawn], np.int64),
        "lights": np.array(list(map(_light, scene.lights[: scene.nlight])), np.float64),
        "shape_parts": np.array([shape.part for shape in drawn], np.int64),
        "shape_tints": np.array([shape.tint for shape in drawn], np.float64),
        "static_vertices": np.array(sum(len(mesh.vertices) for mesh in static)),
        "static_faces": np.array(sum(len(mesh.faces) for mesh in static)),
    }


def _light(light: Any) -> list[float]:
    """Every light counts as grey, and as far away."""
    strengths = np.mean([light.ambient, light.diffuse, light.specular], axis=1)
    return [*light.dir, *strengths, light.headlight, light.castshadow]


def _mesh(model: Any, shown: Any, cell: float) -> shapes.Mesh | None:
    size = shown.size.astype(np.float64)
    match shown.type:
        case _GEOM.mjGEOM_PLANE:
            return shapes.sheet(np.append(np.where(size[:2] > 0, size[:2], 4.0), 0.0), cell)
        case _GEOM.mjGEOM_BOX:
            return shapes.box(size, cell if _texture(model, shown) is None else _TEXTURED_CELL)
        case _GEOM.mjGEOM_CYLINDER:
            return shapes.cylinder(size[0], size[2])
        case _GEOM.mjGEOM_CAPSULE:
            return shapes.capsule(size[[0, 0, 0]], size[2])
        case _GEOM.mjGEOM_SPHERE | _GEOM.mjGEOM_ELLIPSOID:
            return shapes.capsule(size, 0.0)
        case _GEOM.mjGEOM_MESH:
            mesh = model.mesh(shown.dataid // 2)
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].astype(np.float64)
            faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]].astype(np.int64)
            return shapes.simplified(shapes.Mesh(vertices, faces))
    return None


def _texture(model: Any, shown: Any) -> Floats | None:
    """Shrunk to 64 by 64."""
    role = mujoco.mjtTextureRole.mjTEXROLE_RGB
    if shown.matid < 0 or (index := model.mat_texid[shown.matid, role]) < 0:
        return None
    shape = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
    pixels = model.tex_data[model.tex_adr[index] :][: np.prod(shape)].reshape(shape)
    image = Image.fromarray(pixels.squeeze()).convert("RGB")
    return np.array(image.resize((64, 64), Image.Resampling.BOX)) / 255.0


def _texels(model: Any, shown: Any, mesh: shapes.Mesh) -> Floats:
    """Each face's share of the texture: on a box, as OpenGL maps a cube's, and else its mean."""
    if (texture := _texture(model, shown)) is None:
        return np.ones((len(mesh.faces), 3))
    if shown.type != _GEOM.mjGEOM_BOX:
        return np.tile(texture.mean(axis=(0, 1)), (len(mesh.faces), 1))
    x, y, z = centres = (mesh.vertices[mesh.faces].mean(axis=1) / shown.size).T
    side = np.abs(centres).argmax(axis=0)
    across, down = np.choose(side, [-x * z, x, x * z]), np.choose(side, [-y, y * z, -y])
    return texture[(32 * (1 + down)).astype(int), (32 * (1 + across)).astype(int)]
