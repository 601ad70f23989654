"""Scores for having the fingers around an object. The fingers close along the y axis."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Vec
from handiwork.sim.metaworld.shaping import (
    Mixed,
    both,
    both_mixed,
    distance,
    effort,
    near,
    weighted_distance,
    within,
)


@compilable
def lined_up(f: Frame, obj: Vec, start: Vec, slack: float) -> float:
    """Whether the fingertips' axis passes within ``slack`` of ``obj``."""
    across = (1.0, 0.0, 1.0)
    margin = weighted_distance(start, f.tcp_start, across) - slack
    return near(weighted_distance(f.tcp, obj, across), slack, margin)


@compilable
def cage(f: Frame, obj: Vec, start: Vec, radius: float, span: float, slack: float) -> float:
    """Lined up, with each pad between ``radius`` and ``span`` away from ``obj``."""
    left, right = f.left_pad.y, f.right_pad.y
    pads = both(
        within(abs(left - obj.y), radius, span, abs(abs(left - start.y) - span)),
        within(abs(right - obj.y), radius, span, abs(abs(right - start.y) - span)),
    )
    return both(pads, lined_up(f, obj, start, slack))


@compilable
def straddle(f: Frame, radius: float, span: float) -> float:
    """One pad on each side of the object, between ``radius`` and ``span`` away from it.

    The benchmark means to take the margins from where the pads started, but keeps a live view of
    them. So the margins follow the pads.
    """
    left, right = f.left_pad.y - f.obj.y, f.obj.y - f.right_pad.y
    return both(
        within(left, radius, span, abs(abs(left) - 0.05)),
        within(right, radius, span, abs(abs(right) - 0.05)),
    )


@compilable
def squeeze(f: Frame, caged: float, enough: float) -> Mixed:
    """Closing the fingers, which counts only once the object is caged."""
    return both_mixed(effort(f, enough), caged) if caged > 0.97 else Mixed(0.0, False)


@compilable
def grasp(f: Frame, caged: float, enough: float) -> Mixed:
    """Half for caging the object and half for squeezing it."""
    return (squeeze(f, caged, enough) + caged) * 0.5


@compilable
def plain_grasp(f: Frame, radius: float, span: float, slack: float) -> Mixed:
    """`grasp` of the observed object with full effort, as most tasks have it."""
    return grasp(f, cage(f, f.obj, f.obj_start, radius, span, slack), 1.0)


@compilable
def reach_and_squeeze(f: Frame, obj: Vec, caged: float, enough: float, radius: float) -> Mixed:
    """Half for coming within ``radius`` of ``obj`` and half for squeezing it."""
    margin = abs(distance(f.obj_start, f.tcp_start) - radius)
    return (squeeze(f, caged, enough) + near(distance(obj, f.tcp), radius, margin)) * 0.5


@compilable
def pinch(f: Frame, radius: float, snug: float, slack: float) -> float:
    """Half for straddling the object and half for pads within ``snug`` of its surface."""
    caged = both(straddle(f, radius, 0.05), lined_up(f, f.obj, f.obj_start, slack))
    return (caged + (straddle(f, radius, radius + snug) if caged > 0.95 else 0.0)) / 2.0
