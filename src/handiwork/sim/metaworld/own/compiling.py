"""Compiling a user's reward and success test. The file may read anything, so there is no cache."""

import inspect
import math
import re
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import intrinsic, register_jitable

from handiwork.errors import InputError
from handiwork.sim.jit import compilable, compile_now
from handiwork.sim.metaworld.engine import REWARD_SIGNATURE
from handiwork.sim.metaworld.frame import Frame, Outcome, Vec
from handiwork.sim.metaworld.mjcf import fault
from handiwork.sim.metaworld.own.definition import Definition
from handiwork.sim.metaworld.own.frames import PAD_CONTACTS, SETTLING_STEPS, STEP_SECONDS, OwnFrame
from handiwork.sim.metaworld.sensing import doubles
from handiwork.sim.metaworld.shaping import scored

_kept: list[Any] = []  # they own the machine code


@cache
def compile_own(own: Definition) -> int:
    """The address of a function like those of `engine.compile_reward`. A failure gives NaN."""
    for value in vars(own.module).values():
        if inspect.isfunction(value) and value.__code__.co_filename == own.path:
            register_jitable(error_model="python", boundscheck=True)(value)  # fail as Python does
    update, reward, success = own.update or _nothing, own.reward, own.success
    at, extended = own.extras(False).layout, _extender(own)
    pads, state, size = at.forces.start, at.state.start, at.state.stop

    def outcome(base: Frame) -> Outcome:
        values = doubles(base.extras, size)
        step = round(values[0] / STEP_SECONDS) - SETTLING_STEPS
        frame = extended(base, min(values[pads], values[pads + 1]) > 0.0, step)
        try:
            update(frame)
            paid, solved = _number(reward(frame)), _number(success(frame))
        except Exception:
            paid = solved = math.nan
        for index in range(state, size):
            paid += 0.0 * values[index]  # NaN unless it is finite
        return scored(frame, paid if math.isfinite(solved) else math.nan, solved != 0.0)

    try:
        _kept.append(compile_now(outcome, REWARD_SIGNATURE))
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise _located(own, re.sub(r"\x1b\[[\d;]*m", "", str(error))) from None
    return _kept[-1].address


def _extender(own: Definition) -> Any:
    """A compiled function that builds what `FrameTypes.frame` does. Its state is not a copy."""
    at, classes, count = own.extras(False).layout, own.types, len(own.objects)
    quat, point = types.UniTuple(types.float64, 4), numba.typeof(Vec(0.0, 0.0, 0.0))
    forces = types.BaseTuple.from_types([types.float64] * len(own.contacts), classes.contacts)
    loaded = [
        (quat, at.hand_quat.start),
        (types.NamedUniTuple(point, count, classes.objects), at.positions.start),
        (types.NamedUniTuple(quat, count, classes.quats), at.quats.start),
        (forces, at.forces.start + PAD_CONTACTS),
    ]
    state = numba.from_dtype(np.dtype([(name, np.float64) for name in own.state]))

    @intrinsic
    def extended(typing_context: Any, base: Any, touching: Any, step: Any) -> Any:
        kind = types.NamedTuple([*base, types.int64, *(one for one, _ in loaded), state], OwnFrame)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            parts = {n: builder.extract_value(arguments[0], i) for i, n in enumerate(Frame._fields)}
            parts["touching"] = arguments[1]
            values = builder.inttoptr(parts["extras"], ir.DoubleType().as_pointer())

            def place(kind: Any, index: int) -> Any:
                return builder.bitcast(builder.gep(values, [ir.IntType(64)(index)]), kind)

            more = [
                builder.load(place(context.get_value_type(k).as_pointer(), i)) for k, i in loaded
            ]
            record = place(context.get_value_type(state), at.state.start)
            return context.make_tuple(builder, kind, [*parts.values(), arguments[2], *more, record])

        return kind(base, types.boolean, types.int64), generate

    return extended


@compilable
def _nothing(frame: Any) -> None:
    return


@compilable
def _number(value: float | None) -> float:
    if value is None:
        return math.nan
    return 1.0 * value


def _located(own: Definition, report: str) -> InputError:
    """Numba reports each call on the way to a fault. The innermost of the user's comes first."""
    name = re.escape(re.split(r"[/\\]", own.path)[-1])
    place = re.search(rf'{name}(?:", line | \()(\d+)', report)
    lines = [line.strip() for line in report[: place.start() if place else None].splitlines()]
    causes = [line for line in lines if re.match(_CAUSE, line)]
    reason = f"this does not compile: {causes[-1] if causes else lines[0]}"
    reason = reason.rstrip(".:") + ". Rewards may use numbers, tuples, math and handiwork.tasks"
    if unknown := re.search(r"attribute '(\w+)' of type (\w+)|Field '(\w+)' was not", report):
        name, kind = unknown[1] or unknown[3], unknown[2] or "State"
        reason = f"there is no {name!r} here{own.choices(kind)}" if own.choices(kind) else reason
    return fault(own.path, int(place[1]), reason) if place else own.error("reward", reason)


_CAUSE = (
    r"Untyped global|Unknown attribute|No implementation|Cannot |Can't |Use of unsupported|"
    r"Invalid use|NameError|Unsupported"
)
