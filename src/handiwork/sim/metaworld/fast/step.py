"""One environment step of fast physics: MuJoCo's pipeline, less what 12.5 ms can spare."""

from typing import Any

import numpy as np
from numba import carray, types

from handiwork.sim.jit import compilable, compile_to_c, pointer
from handiwork.sim.metaworld.capi import mj_kinematics
from handiwork.sim.metaworld.fast.contacts import collide
from handiwork.sim.metaworld.fast.solver import solve
from handiwork.sim.metaworld.fast.structs import (
    DATA,
    MODEL,
    PLAN,
    mj_freeStack,
    mj_markStack,
    scratch,
)
from handiwork.sim.metaworld.fast.vectors import LANES, dot, solve_symmetric
from handiwork.sim.metaworld.guard import DIVERGED, EXACT_SUBSTEPS
from handiwork.sim.metaworld.sensing import doubles

MAX_SPEED = 1000.0  # metres or radians a second


def _stage(name: str) -> Any:
    return types.ExternalFunction(name, types.void(types.intp, types.intp))


mj_comPos, mj_crb = _stage("mj_comPos"), _stage("mj_crb")
mj_makeConstraint, mj_transmission = _stage("mj_makeConstraint"), _stage("mj_transmission")
mj_fwdVelocity, mj_passive = _stage("mj_fwdVelocity"), _stage("mj_passive")
mj_referenceConstraint, mj_fwdActuation = map(_stage, ("mj_referenceConstraint", "mj_fwdActuation"))
mj_integratePos = types.ExternalFunction(
    "mj_integratePos", types.void(types.intp, types.intp, types.intp, types.float64)
)


def compile_fast_step() -> int:
    return compile_to_c(advance, types.int32(types.intp, types.intp, types.intp))


def advance(model: int, data: int, plan_address: int) -> int:
    """Give `DIVERGED` or 0. The contacts and their forces are left as the last substep had them."""
    plan = carray(pointer(plan_address), 1, PLAN)[0]
    for substep in range(plan.substeps):
        mj_kinematics(model, data)
        mj_comPos(model, data)
        mj_markStack(data)
        collide(model, data, plan)
        mj_makeConstraint(model, data)
        mj_transmission(model, data)
        if substep == 0:  # inertia, gravity and Coriolis forces hardly change within a step
            mj_crb(model, data)
            mj_fwdVelocity(model, data)
        else:
            mj_passive(model, data)
            mj_referenceConstraint(model, data)
        mj_fwdActuation(model, data)
        stable = _integrate(model, data, plan)
        mj_freeStack(data)
        if not stable:
            return DIVERGED
    mj_kinematics(model, data)
    return 0


@compilable
def _integrate(model: int, data: int, plan: Any) -> bool:
    """MuJoCo's Euler step, which treats damping implicitly once the constraints are solved."""
    m, d = carray(pointer(model), 1, MODEL)[0], carray(pointer(data), 1, DATA)[0]
    size: Any = np.intp(m.nv)
    width = (size + LANES - 1) // LANES * LANES
    mass, vectors = scratch(data, size, width), scratch(data, 2, width)
    force, acc, warm = vectors[0], vectors[1], doubles(d.qacc_warmstart, size)
    starts = carray(pointer(m.dof_Madr), size, np.int32)
    parents = carray(pointer(m.dof_parentid), size, np.int32)
    for dof in range(size):
        at: Any = np.intp(starts[dof])
        other: Any = dof
        while other >= 0:
            mass[dof, other] = mass[other, dof] = doubles(d.qM, at + 1)[at]
            at, other = at + 1, np.intp(parents[other])
        force[dof] = doubles(d.qfrc_passive, size)[dof] - doubles(d.qfrc_bias, size)[dof]
        force[dof] += doubles(d.qfrc_actuator, size)[dof]
        acc[dof] = warm[dof]
    solve(data, plan, mass, force, acc)

    for dof in range(size):
        warm[dof], force[dof] = acc[dof], dot(mass[dof], acc, size)
    for dof in range(size):
        mass[dof, dof] += _damped(
            d, plan, dof, size, mass[dof, dof], doubles(m.dof_damping, size)[dof]
        )
    solve_symmetric(mass, force)
    speeds = doubles(d.qvel, size)
    for dof in range(size):
        speeds[dof] += plan.seconds * force[dof]
        if not abs(speeds[dof]) < MAX_SPEED:
            return False
    mj_integratePos(model, d.qpos, d.qvel, plan.seconds)
    d.time += plan.seconds
    return True


@compilable
def _damped(d: Any, plan: Any, dof: int, size: int, inertia: float, damping: float) -> float:
    """What Euler's method adds to a joint's inertia: its damping times the time step.

    That slows a light joint's response, so it is the exact time step here. A joint that no
    constraint steadies would then overshoot, and gets as much more as prevents that.
    """
    whole = plan.seconds * damping
    exact = whole * plan.substeps / EXACT_SUBSTEPS
    if whole - inertia <= exact:
        return exact
    steadied, jacobian = inertia, carray(pointer(d.efc_J), (d.nefc, size), np.float64)
    for row in range(d.nefc):
        if doubles(d.efc_force, d.nefc)[row] != 0.0:
            steadied += doubles(d.efc_D, d.nefc)[row] * jacobian[row, dof] ** 2
    return max(exact, whole * inertia / steadied - inertia)
