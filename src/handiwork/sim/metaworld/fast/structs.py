"""What the fast step reads of MuJoCo's structs, and its own record for one thread and task."""

from typing import Any

import numpy as np
from numba import carray, types

from handiwork.sim.jit import compilable, pointer
from handiwork.sim.metaworld.capi import subset

MODEL = subset(
    "mjModel",
    *("nv", "ngeom", "dof_Madr", "dof_parentid", "dof_damping"),
    *("geom_aabb", "geom_friction", "geom_size"),
)
DATA = subset(
    "mjData",
    *("time", "ncon", "ne", "nf", "nl", "nefc", "contact", "geom_xpos", "geom_xmat", "qM"),
    *("qpos", "qvel", "qacc_warmstart", "qfrc_passive", "qfrc_bias", "qfrc_actuator"),
    *("efc_J", "efc_D", "efc_aref", "efc_frictionloss", "efc_force"),
)
CONTACT = subset(
    "mjContact",
    *("dist", "pos", "frame", "includemargin", "friction", "solref", "solreffriction", "solimp"),
    *("mu", "dim", "geom1", "geom2", "geom", "flex", "elem", "vert", "exclude", "efc_address"),
)
# Two geoms that may touch.
PAIR = np.dtype([("first", np.int32), ("second", np.int32)])
# MuJoCo's function for their shapes, the distances within which it reports a contact and within
# which that pushes, the geoms whose friction counts, and whether both are boxes.
PAIR_DETAILS = np.dtype(
    [
        ("function", np.intp),
        ("margin", np.float64),
        ("reach", np.float64),
        ("rubbing", np.int64, 2),
        ("boxes", np.bool_),
    ],
    align=True,
)
PLAN = np.dtype(
    [
        *[(name, np.int64) for name in ("substeps", "iterations", "pair_count")],
        *[(name, np.float64) for name in ("seconds", "tolerance")],
        # Addresses. For each pair: a `PAIR`, its details, and a contact with all but its place.
        *[(name, np.intp) for name in ("pairs", "details", "templates")],
        ("margins", np.intp),  # for each geom
    ],
    align=True,
)

mj_markStack = types.ExternalFunction("mj_markStack", types.void(types.intp))
mj_freeStack = types.ExternalFunction("mj_freeStack", types.void(types.intp))
mj_stackAllocNum = types.ExternalFunction("mj_stackAllocNum", types.intp(types.intp, types.intp))


@compilable
def scratch(data: int, rows: int, columns: int) -> Any:
    """Zeros on MuJoCo's stack, which last until the next ``mj_freeStack``."""
    address = mj_stackAllocNum(data, max(rows * columns, 1))
    flat = carray(pointer(address), rows * columns, np.float64)
    for index in range(len(flat)):
        flat[index] = 0.0
    return carray(pointer(address), (rows, columns), np.float64)
