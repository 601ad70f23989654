"""Constraint forces by Newton's method, for the problem that MuJoCo's solver is given.

The acceleration a minimises ½ aᵀMa - fᵀa + ½ |P(z)|², where z = √D (Ja - aref), and P projects
each constraint's part of z onto the forces that it may exert (Todorov, ICRA 2014). MuJoCo keeps a
factor of the Hessian up to date with rank-one updates, which suits large scenes. With 10 to 17
degrees of freedom, building and factoring it anew takes a third of the time.
"""

import math
from typing import Any

import numpy as np
from numba import carray

from handiwork.sim.jit import compilable, pointer
from handiwork.sim.metaworld.fast.structs import CONTACT, DATA, scratch
from handiwork.sim.metaworld.fast.vectors import add_outer, add_scaled, clear, dot, solve_symmetric
from handiwork.sim.metaworld.sensing import doubles

_LINE_STEPS = 8
_FLAT = 0.1  # a line search ends where the slope is this fraction of the first


@compilable
def solve(data: int, plan: Any, mass: Any, smooth: Any, acc: Any) -> None:
    """Improve the guess ``acc``, given the unconstrained forces, and write ``efc_force``."""
    d, (size, width) = carray(pointer(data), 1, DATA)[0], mass.shape
    jacobian, hessian = scratch(data, d.nefc, width), scratch(data, size, width)
    each, vectors = scratch(data, 5, d.nefc), scratch(data, 5, width)
    root, z, along, trial, force = each[0], each[1], each[2], each[3], each[4]
    residual, gradient, step, pushed = vectors[0], vectors[1], vectors[2], vectors[3]
    given = carray(pointer(d.efc_J), (d.nefc, size), np.float64)
    for row in range(d.nefc):
        root[row] = math.sqrt(doubles(d.efc_D, d.nefc)[row])
        for column in range(size):
            jacobian[row, column] = root[row] * given[row, column]
        z[row] = dot(jacobian[row], acc, size) - root[row] * doubles(d.efc_aref, d.nefc)[row]
    for index in range(size):
        residual[index] = dot(mass[index], acc, size) - smooth[index]
    _project(d, root, z, force)

    for _ in range(plan.iterations):
        for index in range(size):
            gradient[index] = residual[index]
        for row in range(d.nefc):
            if force[row] != 0.0:
                add_scaled(gradient, jacobian[row], force[row], size)
        error = 0.0
        for index in range(size):
            step[index] = -gradient[index]
            error += gradient[index] ** 2 / mass[index, index]
        if error < plan.tolerance:
            break
        for index in range(size):
            for column in range(index + 1):
                hessian[index, column] = mass[index, column]
        _add_curvature(d, jacobian, z, force, hessian, vectors[4])
        solve_symmetric(hessian, step)
        for index in range(size):
            pushed[index] = dot(mass[index], step, size)
        for row in range(d.nefc):
            along[row] = dot(jacobian[row], step, size)

        # The cost is convex, so its slope along the step rises. Regula falsi finds its zero.
        first, start, bend = (
            dot(gradient, step, size),
            dot(residual, step, size),
            dot(pushed, step, size),
        )
        low, low_slope, high, high_slope, length = 0.0, first, 0.0, 0.0, 1.0
        for attempt in range(_LINE_STEPS):
            for row in range(d.nefc):
                trial[row] = z[row] + length * along[row]
            _project(d, root, trial, force)
            slope = start + length * bend
            for row in range(d.nefc):
                slope += along[row] * force[row]
            if abs(slope) <= -_FLAT * first or attempt == _LINE_STEPS - 1:
                break
            if slope > 0.0:
                high, high_slope, low_slope = length, slope, 0.5 * low_slope if high else low_slope
            elif high == 0.0:
                break  # still falling after a whole step
            else:
                low, low_slope, high_slope = length, slope, 0.5 * high_slope
            length = low - low_slope * (high - low) / (high_slope - low_slope)
        add_scaled(acc, step, length, size)
        add_scaled(residual, pushed, length, size)
        for row in range(d.nefc):
            z[row] = trial[row]
        if -first < plan.tolerance:
            break
    for row in range(d.nefc):
        doubles(d.efc_force, d.nefc)[row] = -root[row] * force[row]


@compilable
def _project(d: Any, root: Any, z: Any, force: Any) -> None:
    """The rows are equalities, then friction in joints, then limits, then contacts."""
    for row in range(d.nefc):
        force[row] = z[row]
    for row in range(d.ne, d.ne + d.nf):
        most = doubles(d.efc_frictionloss, d.nefc)[row] / root[row]
        force[row] = min(max(z[row], -most), most)
    for row in range(d.ne + d.nf, d.ne + d.nf + d.nl):
        force[row] = min(z[row], 0.0)
    for contact in carray(pointer(d.contact), d.ncon, CONTACT):
        at, mu = contact.efc_address, contact.mu
        if at < 0:
            continue
        squares = 0.0
        for row in range(at + 1, at + contact.dim):
            squares += z[row] * z[row]
        tangent = math.sqrt(squares)
        if z[at] >= mu * tangent:  # apart
            for row in range(at, at + contact.dim):
                force[row] = 0.0
        elif mu * z[at] + tangent > 0.0:  # slipping
            force[at] = (z[at] - mu * tangent) / (1.0 + mu * mu)
            share = -mu * force[at] / tangent
            for row in range(at + 1, at + contact.dim):
                force[row] = share * z[row]


@compilable
def _add_curvature(d: Any, jacobian: Any, z: Any, force: Any, hessian: Any, spare: Any) -> None:
    """Add Jᵀ P'(z) J. A row that the projection left as it was counts in full."""
    size = len(hessian)
    for row in range(d.ne + d.nf + d.nl):
        if force[row] == z[row]:
            add_outer(hessian, jacobian[row], 1.0)
    for contact in carray(pointer(d.contact), d.ncon, CONTACT):
        at, mu = contact.efc_address, contact.mu
        if at < 0 or force[at] == 0.0:
            continue
        if force[at] == z[at]:
            for row in range(at, at + contact.dim):
                add_outer(hessian, jacobian[row], 1.0)
            continue
        tangent = (z[at] - force[at] * (1.0 + mu * mu)) / mu
        share = -mu * force[at] / tangent
        clear(spare)
        for row in range(at + 1, at + contact.dim):
            add_outer(hessian, jacobian[row], share)
            add_scaled(spare, jacobian[row], -mu * z[row] / tangent, size)
        add_outer(hessian, spare, -share / (mu * mu))
        add_scaled(spare, jacobian[at], 1.0, size)
        add_outer(hessian, spare, 1.0 / (1.0 + mu * mu))
