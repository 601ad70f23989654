"""What the fast step needs to know of a scene, worked out once."""

import ctypes
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import mujoco
import numpy as np
from numpy.typing import NDArray

from handiwork.sim.metaworld.fast.structs import CONTACT, PAIR, PAIR_DETAILS, PLAN
from handiwork.sim.metaworld.guard import EXACT_SUBSTEPS
from handiwork.sim.metaworld.own.definition import Definition

MAX_GEOMS = 500  # every pair of them is tested
_KINDS = int(mujoco.mjtGeom.mjGEOM_SDF) + 1
_STIFFEST = 1.5  # a contact's time constant, in substeps; below 1.21 it would bounce ever higher


@cache
def choices() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("choices.toml").read_text("utf-8"))


def task_substeps(task: str) -> int | None:
    return choices()["substeps"].get(task)


def own_substeps(own: Definition, model: Any) -> int | None:
    """A user's task opts in with ``FAST_SUBSTEPS``."""
    if (substeps := own.fast_substeps) is None:
        return None
    if type(substeps) is not int or not 1 <= substeps <= EXACT_SUBSTEPS:
        rule = f"must be a whole number from 1 to {EXACT_SUBSTEPS}, not {substeps!r}"
    elif model.ngeom > MAX_GEOMS:
        rule = f"is for scenes of at most {MAX_GEOMS} colliding geoms, not {model.ngeom}"
    elif (
        model.nflex
        or model.ntendon
        or model.nplugin
        or model.nexclude + model.npair + model.neq > 1
    ):
        rule = "is for scenes of rigid bodies and joints alone, with no other constraint"
    else:
        return substeps
    raise own.error("FAST_SUBSTEPS", f"FAST_SUBSTEPS {rule}")


class Plan:
    """Owns the memory that ``record`` points into. Threads share it, and only read it."""

    def __init__(self, model: Any, substeps: int) -> None:
        self.seconds = seconds = model.opt.timestep * EXACT_SUBSTEPS / substeps
        first, second = _pairs(model)
        details, templates = _contacts(model, first, second)
        constants = templates["solref"][:, 0]
        constants[constants > 0] = np.maximum(constants[constants > 0], _STIFFEST * seconds)
        self._arrays = arrays = {
            "pairs": np.rec.fromarrays([first, second], PAIR),
            "details": details,
            "templates": templates,
            "margins": model.geom_margin.copy(),
        }
        fields = {name: array.ctypes.data for name, array in arrays.items()}
        fields |= choices()["solver"] | {
            "substeps": substeps,
            "seconds": seconds,
            "pair_count": len(first),
        }
        self.record = np.array(tuple(fields[name] for name in PLAN.names or ()), PLAN)

    def adjust(self, options: NDArray[Any]) -> None:
        """Set the ``mjOption`` of a thread's own model."""
        options["timestep"], options["ccd_tolerance"] = (
            self.seconds,
            choices()["collisions"]["tolerance"],
        )
        options["disableflags"] |= int(mujoco.mjtDisableBit.mjDSBL_REFSAFE)
        options["jacobian"] = int(mujoco.mjtJacobian.mjJAC_DENSE)


def _pairs(model: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The geoms that pass MuJoCo's filters, each pair with the simpler shape first."""
    a, b = np.triu_indices(model.ngeom, 1)
    kinds, likes = model.geom_contype, model.geom_conaffinity
    groups = model.body_weldid[model.geom_bodyid]
    parents = model.body_weldid[model.body_parentid[groups]]
    related = ((parents[a] == groups[b]) | (parents[b] == groups[a])) & (groups[a] * groups[b] > 0)
    keep = ((kinds[a] & likes[b] | kinds[b] & likes[a]) > 0) & (groups[a] != groups[b]) & ~related
    a, b = a[keep], b[keep]
    swap = model.geom_type[a] > model.geom_type[b]
    a, b = np.where(swap, b, a), np.where(swap, a, b)
    supported = _functions()[model.geom_type[a], model.geom_type[b]] != 0
    return a[supported], b[supported]


def _contacts(model: Any, a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Mix the geoms' parameters by the rules in MuJoCo's manual, under "Contact parameters"."""
    details, contacts = np.zeros(len(a), PAIR_DETAILS), np.zeros(len(a), CONTACT)
    details["function"] = _functions()[model.geom_type[a], model.geom_type[b]]
    details["boxes"] = (model.geom_type[[a, b]] == mujoco.mjtGeom.mjGEOM_BOX).all(axis=0)
    details["margin"] = np.maximum(model.geom_margin[a], model.geom_margin[b])
    gap = np.maximum(model.geom_gap[a], model.geom_gap[b])
    contacts["includemargin"] = details["reach"] = details["margin"] - gap
    contacts["geom1"], contacts["geom2"], contacts["geom"] = a, b, np.column_stack([a, b])
    for name in "flex", "elem", "vert", "efc_address":
        contacts[name] = -1
    priority = model.geom_priority  # the higher one stands for both
    a, b = np.where(priority[a] < priority[b], b, a), np.where(priority[b] < priority[a], a, b)
    details["rubbing"] = np.column_stack([a, b])
    contacts["dim"] = np.maximum(model.geom_condim[a], model.geom_condim[b])
    weights = model.geom_solmix + mujoco.mjMINVAL
    mix = (weights[a] / (weights[a] + weights[b]))[:, None]
    contacts["solimp"] = mix * model.geom_solimp[a] + (1 - mix) * model.geom_solimp[b]
    one, other = model.geom_solref[a], model.geom_solref[b]
    standard = (one[:, :1] > 0) & (other[:, :1] > 0)
    contacts["solref"] = np.where(standard, mix * one + (1 - mix) * other, np.minimum(one, other))
    return details, contacts


@cache
def _functions() -> NDArray[np.intp]:
    """MuJoCo's collision function for each two kinds of geom."""
    address = llvmlite.binding.address_of_symbol("mjCOLLISIONFUNC")
    return np.array((ctypes.c_ssize_t * _KINDS * _KINDS).from_address(address))
