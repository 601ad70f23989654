"""Move the hand to a point."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, body, geom
from handiwork.sim.metaworld.shaping import distance, near, outcome


@compilable
def _approach(f: Frame) -> tuple[float, float]:
    gap = distance(f.tcp, f.target)
    return gap, near(gap, 0.05, distance(f.anchor, f.target))


def reach(f: Frame) -> Outcome:
    gap, there = _approach(f)
    return outcome(10.0 * there, gap <= 0.05, gap, True, gap, there, gap)


def reach_wall(f: Frame) -> Outcome:
    gap, there = _approach(f)
    return outcome(10.0 * there, gap <= 0.05, False, False, 0.0, there, gap)


_PUCK = Observed(body("obj"), xyzw=geom("objGeom"))

TASKS = {
    "reach-v3": Task(reach, _PUCK, anchor="hand_init_pos"),
    "reach-wall-v3": Task(reach_wall, _PUCK, anchor="hand_init_pos"),
}
