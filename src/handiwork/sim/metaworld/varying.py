"""Which numbers of a MuJoCo model each of an episode's drawn factors scales."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from handiwork.sim.pool import Floats, Ints
from handiwork.sim.variation import DAMPING, FRICTION, MASS, SIZE

_SIMPLE = [mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CYLINDER, mujoco.mjtGeom.mjGEOM_BOX]


class Patch(NamedTuple):
    array: str  # a field of the model
    indices: Ints  # into that field, flattened
    values: Floats  # as the scene has them
    factor: int  # a column of the drawn values
    inverse: bool


class Resizable(NamedTuple):
    """A loose object that collides as one sphere, cylinder or box."""

    body: int
    geom: int
    height: int  # its z, as an index into qpos
    half_height: float


def patches(model: Any) -> list[Patch]:
    """Scaling a whole tree's inertia scales MuJoCo's derived constants alike, so they follow."""
    roots = set(model.body_rootid[model.dof_bodyid].tolist()) - {model.body("base").id}
    bodies = np.isin(model.body_rootid, list(roots))
    dofs, every = bodies[model.dof_bodyid], slice(None)
    objects = resizable(model)
    geoms = np.array([one.geom for one in objects], int)
    leaves = model.body_bvhadr[np.array([one.body for one in objects], int)]
    chosen: dict[str, tuple[Any, int]] = {
        **dict.fromkeys(("body_mass", "body_subtreemass", "body_inertia"), (bodies, MASS)),
        **dict.fromkeys(("dof_M0", "dof_armature", "dof_invweight0"), (dofs, MASS)),
        "body_invweight0": (bodies, MASS),
        "geom_friction": (every, FRICTION),
        "dof_damping": (every, DAMPING),
        **dict.fromkeys(("geom_size", "geom_rbound", "geom_aabb"), (geoms, SIZE)),
        "bvh_aabb": (leaves, SIZE),
    }
    found = []
    for name, (which, factor) in chosen.items():
        array = getattr(model, name)
        if len(indices := np.arange(array.size).reshape(array.shape)[which].ravel()):
            found.append(Patch(name, indices, array.flat[indices], factor, "invweight" in name))
    return found


def apply(model: Any, found: list[Patch], drawn: Floats) -> None:
    for patch in found:
        factor = 1.0 / drawn[patch.factor] if patch.inverse else drawn[patch.factor]
        getattr(model, patch.array).flat[patch.indices] = patch.values * factor


def resizable(model: Any) -> list[Resizable]:
    found = []
    colliding = (model.geom_contype | model.geom_conaffinity) > 0
    for joint in np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_FREE):
        body = int(model.jnt_bodyid[joint])
        geoms = np.flatnonzero(colliding & (model.geom_bodyid == body))
        # A site would stay behind, and rewards read sites.
        if len(geoms) != 1 or body in model.body_parentid or body in model.site_bodyid:
            continue
        geom = model.geom(int(geoms[0]))
        if geom.type[0] in _SIMPLE and not geom.pos.any() and geom.quat[0] == 1.0:
            half_height = float(geom.size[_SIMPLE.index(geom.type[0])])
            found.append(Resizable(body, geom.id, int(model.jnt_qposadr[joint]) + 2, half_height))
    return found
