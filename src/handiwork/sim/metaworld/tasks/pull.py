"""Take hold of something fixed in place and pull it."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, site
from handiwork.sim.metaworld.grasping import cage, grasp, plain_grasp
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    Mixed,
    arrival,
    both_mixed,
    distance,
    lifted,
    near,
    outcome,
)


@compilable
def _handle(f: Frame, gap: float, pulled: float, held: Mixed, rising: bool, done: bool) -> Outcome:
    away = distance(f.obj, f.tcp)
    reward = both_mixed(held, pulled)
    if away < 0.035 and f.opening > 0 and rising:
        reward = reward + (1.0 + 5.0 * pulled)
    paid = SOLVED if gap < 0.05 else reward.value
    raised = f.opening > 0 and lifted(f, 0.03)
    return outcome(paid, done, away <= 0.05, raised, held.value, pulled, gap)


def handle_pull(f: Frame) -> Outcome:
    gap = abs(f.target.z - f.obj.z)
    pulled = near(gap, 0.05, abs(f.target.z - f.obj_start.z))
    rising = f.obj.y - 0.01 > f.obj_start.z  # y against z is the benchmark's own comparison
    return _handle(f, gap, pulled, plain_grasp(f, 0.022, 0.05, 0.01), rising, gap <= 0.05)


def handle_pull_side(f: Frame) -> Outcome:
    gap, pulled = arrival(f, 0.05)
    return _handle(f, gap, pulled, plain_grasp(f, 0.032, 0.06, 0.01), lifted(f, 0.01), gap <= 0.08)


def peg_unplug_side(f: Frame) -> Outcome:
    gap, pulled = arrival(f, 0.05)
    away = distance(f.obj, f.tcp)
    held = grasp(f, cage(f, f.obj, f.obj_start, 0.025, 0.05, 0.005), 0.8)
    loose = f.opening > 0.5 and f.obj.x - f.obj_start.x > 0.015
    reward = held * 2.0
    if loose and away < 0.035:
        reward = reward + 1.0 + 5.0 * pulled
    paid = SOLVED if gap <= 0.05 else reward.value
    return outcome(paid, gap <= 0.07, away <= 0.03, loose, held.value, pulled, gap)


TASKS = {
    "handle-pull-v3": Task(handle_pull, Observed(site("handleRight"))),
    "handle-pull-side-v3": Task(handle_pull_side, Observed(site("handleCenter"))),
    "peg-unplug-side-v3": Task(peg_unplug_side, Observed(site("pegEnd"), wxyz="plug1")),
}
