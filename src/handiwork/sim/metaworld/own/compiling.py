"""Compiling a user's reward and success test. The file may read anything, so there is no cache."""

import inspect
import math
import re
from functools import cache
from typing import Any

from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import register_jitable

from handiwork.errors import InputError
from handiwork.sim.jit import compilable, compile_now
from handiwork.sim.metaworld.engine import REWARD_SIGNATURE
from handiwork.sim.metaworld.frame import Frame, Outcome
from handiwork.sim.metaworld.own.definition import Definition, fault
from handiwork.sim.metaworld.shaping import scored

_kept: list[Any] = []  # they own the machine code


@cache
def compile_own(own: Definition) -> int:
    """The address of a function like those of `engine.compile_reward`. A failure gives NaN."""
    for value in vars(own.module).values():
        if inspect.isfunction(value) and value.__code__.co_filename == own.path:
            register_jitable(error_model="python", boundscheck=True)(value)  # fail as Python does
    reward, success = own.reward, own.success

    def outcome(frame: Frame) -> Outcome:
        try:
            paid, solved = _number(reward(frame)), _number(success(frame))
        except Exception:
            paid = solved = math.nan
        return scored(frame, paid if math.isfinite(solved) else math.nan, solved != 0.0)

    try:
        _kept.append(compile_now(outcome, REWARD_SIGNATURE))
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise _located(own, re.sub(r"\x1b\[[\d;]*m", "", str(error))) from None
    return _kept[-1].address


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
    return fault(own.path, int(place[1]), reason) if place else own.error("reward", reason)


_CAUSE = (
    r"Untyped global|Unknown attribute|No implementation|Cannot |Can't |Use of unsupported|"
    r"Invalid use|NameError|Unsupported"
)
