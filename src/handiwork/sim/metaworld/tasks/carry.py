"""Pick an object up and put it somewhere."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, Vec, body, geom, site
from handiwork.sim.metaworld.grasping import cage, grasp, lined_up, plain_grasp, squeeze, straddle
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    Mixed,
    above,
    arrival,
    both,
    both_mixed,
    closing,
    distance,
    funnel,
    gripped,
    ground_distance,
    lifted,
    near,
    outcome,
    shifted,
    upright,
    weighted_distance,
)


@compilable
def _placed(f: Frame, reward: float, radius: float, held: Mixed, placed: float) -> Outcome:
    gap = distance(f.obj, f.target)
    at_obj, raised = distance(f.obj, f.tcp) <= 0.03, gripped(f) and lifted(f, 0.02)
    paid = SOLVED if gap < 0.05 else reward
    return outcome(paid, gap <= radius, at_obj, raised, held.value, placed, gap)


@compilable
def _carried(f: Frame, reach: float, height: float) -> bool:
    return distance(f.obj, f.tcp) < reach and f.opening > 0 and lifted(f, height)


def pick_place(f: Frame) -> Outcome:
    _, placed = arrival(f, 0.05)
    held = grasp(f, both(straddle(f, 0.015, 0.05), lined_up(f, f.obj, f.obj_start, 0.005)), 1.0)
    reward = both_mixed(held, placed)
    if _carried(f, 0.02, 0.01):
        reward = reward + (1.0 + 5.0 * placed)
    return _placed(f, reward.value, 0.07, held, placed)


def pick_place_wall(f: Frame) -> Outcome:
    _, placed = arrival(f, 0.05)
    top, weights = Vec(f.target.x, 0.77, 0.25), (1.0, 1.0, 3.0)
    margin = weighted_distance(f.obj_start, top, weights)
    over_wall = near(weighted_distance(f.obj, top, weights), 0.05, margin)
    held = squeeze(f, cage(f, f.obj, f.obj_start, 0.015, 0.05, 0.005), 1.0)
    reward = both_mixed(held, over_wall)
    if _carried(f, 0.02, 0.015):
        reward = reward + 1.0
        reward = reward + 4.0 + 3.0 * placed if f.obj.y > 0.75 else reward + 4.0 * over_wall
    return _placed(f, reward.value, 0.07, held, placed)


def hand_insert(f: Frame) -> Outcome:
    _, placed = arrival(f, 0.05)
    held = plain_grasp(f, 0.015, 0.05, 0.005)
    reward = both_mixed(held, placed)
    if distance(f.obj, f.tcp) < 0.02 and f.opening > 0:
        reward = reward + (1.0 + 7.0 * placed)
    return _placed(f, reward.value, 0.05, held, placed)


def shelf_place(f: Frame) -> Outcome:
    _, placed = arrival(f, 0.05)
    held = squeeze(f, cage(f, f.obj, f.obj_start, 0.02, 0.05, 0.01), 1.0)
    reward = both_mixed(held, placed)
    if 0.0 < f.obj.z < 0.24 and f.target.x - 0.15 < f.obj.x < f.target.x + 0.15:
        depth = 3 * 0.05
        front = f.target.y - depth
        if front < f.obj.y < f.target.y:
            under_shelf = both((f.obj.y - front) / depth, (0.24 - f.obj.z) / 0.24)
            placed = max(placed - under_shelf, 0.0)
            reward = Mixed(reward.value, False)  # the stock score is a NumPy float64 here
        elif f.obj.y > f.target.y:
            placed = 0.0
    if _carried(f, 0.025, 0.01):
        reward = reward + (1.0 + 5.0 * placed)
    return _placed(f, reward.value, 0.07, held, placed)


def basketball(f: Frame) -> Outcome:
    hoop, weights = Vec(f.target.x, f.target.y, 0.3), (1.0, 1.0, 2.0)
    gap = weighted_distance(f.obj, hoop, weights)
    placed = near(gap, 0.08, weighted_distance(f.obj_start, hoop, weights))
    if _carried(f, 0.035, 0.01):
        held, reward = 1.0, both(1.0, placed) + (1.0 + 5.0 * placed)
    else:
        grip = plain_grasp(f, 0.025, 0.06, 0.005)
        held, reward = grip.value, both_mixed(grip, placed).value
    at_ball, raised = distance(f.obj, f.tcp) <= 0.05, f.opening > 0 and lifted(f, 0.03)
    return outcome(
        SOLVED if gap < 0.08 else reward, gap <= 0.08, at_ball, raised, held, placed, gap
    )


def bin_picking(f: Frame) -> Outcome:
    gap = distance(f.obj, f.target)
    placed = near(gap, 0.05, distance(f.obj_first, f.target))
    floor = min(
        funnel(ground_distance(f.hand, f.obj_start), 0.03, 0.02, 0.2),
        funnel(ground_distance(f.hand, f.target), 0.03, 0.02, 0.2),
    )
    held = grasp(f, cage(f, f.obj, f.obj_start, 0.015, 0.05, 0.01), 0.7)
    at_obj = distance(f.obj, f.hand) < 0.04
    raised = at_obj and lifted(f, 0.02) and f.opening >= 0.43
    reward = both_mixed(held, placed)
    if raised:
        reward = reward + (1.0 + 5.0 * both(above(f.hand.z, floor, 0.05), placed))
    paid = SOLVED if gap < 0.05 else reward.value
    return outcome(paid, gap <= 0.05, at_obj, raised, held.value, placed, gap)


def pick_out_of_hole(f: Frame) -> Outcome:
    gap, placed = arrival(f, 0.02)
    away = distance(f.obj, f.tcp)
    floor = funnel(ground_distance(f.tcp, f.obj_start), 0.03, 0.015, 0.15)
    held = grasp(f, cage(f, f.obj, f.obj_start, 0.015, 0.02, 0.03), 0.1)
    raised = away < 0.04 and lifted(f, 0.02) and f.opening >= 0.33
    reward = both_mixed(held, placed)
    if raised:
        reward = reward + (1.0 + 5.0 * both(placed, above(f.tcp.z, floor, 0.02)))
    paid = SOLVED if gap < 0.05 else reward.value
    return outcome(paid, gap <= 0.07, away <= 0.03, raised, held.value, placed, gap)


def box_close(f: Frame) -> Outcome:
    lid = shifted(f.obj, 0.0, 0.0, 0.02)
    floor = funnel(ground_distance(f.hand, lid), 0.02, 0.04, 0.4)
    ready = both(above(f.hand.z, floor, floor / 2.0), near(distance(f.hand, lid), 0.02, 0.5))
    error = weighted_distance(f.target, lid, (1.0, 1.0, 3.0))
    placed = 0.2 * (lid.z > 0.04) + 0.8 * near(error, 0.05, 0.25)
    grab, success = closing(f), distance(f.obj, f.target) < 0.08
    reward = SOLVED if success else 2.0 * both(grab, ready) + 8.0 * placed
    level = upright(f, 0.707, 0.707, 0.2)
    return outcome(reward * level, success, ready, grab >= 0.5, grab, placed, 0.0)


@compilable
def _in_box(point: Vec, zero: Vec, one: Vec) -> tuple[bool, float]:
    """Whether ``point`` is in a box, and a score that falls to 0 towards the corner ``zero``."""
    score = 1.0
    for axis in range(3):
        if not min(zero[axis], one[axis]) <= point[axis] <= max(zero[axis], one[axis]):
            return False, 1.0
        score *= (point[axis] - zero[axis]) / (one[axis] - zero[axis])
    return True, score


def peg_insert_side(f: Frame) -> Outcome:
    head, weights = f.marks[0], (1.0, 2.0, 2.0)
    gap = weighted_distance(head, f.target, weights)
    in_first, clear_of_first = _in_box(head, f.marks[1], f.marks[2])
    in_second, clear_of_second = _in_box(head, f.marks[3], f.marks[4])
    placed = near(gap, 0.07, weighted_distance(f.anchor, f.target, weights))
    placed = both(placed, both(clear_of_second, clear_of_first))
    if _carried(f, 0.08, 0.01):
        held, reward = 1.0, both(1.0, placed) + (1.0 + 5.0 * placed)
    else:
        held, single = plain_grasp(f, 0.0075, 0.03, 0.005)
        # Inside a box the stock score is a NumPy float64, which outranks a float32.
        reward = both_mixed(Mixed(held, single and not (in_first or in_second)), placed).value
    success, at_peg = gap <= 0.07, distance(f.obj, f.tcp) <= 0.03
    raised = _carried(f, 0.02, 0.01)
    return outcome(SOLVED if success else reward, success, at_peg, raised, held, placed, gap)


_PUCK = Observed(body("obj"), xyzw=geom("objGeom"))
_BLOCK = Observed(body("obj"), wxyz="obj")
_BOX_CORNERS = [
    site(f"{corner}_corner_collision_box_{box}")
    for box in (1, 2)
    for corner in ("bottom_right", "top_left")
]

TASKS = {
    "pick-place-v3": Task(pick_place, _PUCK, held="objGeom"),
    "pick-place-wall-v3": Task(
        pick_place_wall, Observed(geom("objGeom"), xyzw=geom("objGeom")), held="objGeom"
    ),
    "hand-insert-v3": Task(hand_insert, _BLOCK, held="objGeom"),
    "shelf-place-v3": Task(shelf_place, _PUCK, held="objGeom"),
    "basketball-v3": Task(basketball, Observed(body("bsktball"), wxyz="bsktball")),
    "bin-picking-v3": Task(bin_picking, _BLOCK),
    "pick-out-of-hole-v3": Task(pick_out_of_hole, _BLOCK),
    "box-close-v3": Task(box_close, Observed(body("top_link"), wxyz="top_link")),
    "peg-insert-side-v3": Task(
        peg_insert_side,
        Observed(site("pegGrasp"), xyzw=site("pegGrasp")),
        marks=(site("pegHead"), *_BOX_CORNERS),
        anchor="peg_head_pos_init",
    ),
}
