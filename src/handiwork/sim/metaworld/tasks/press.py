"""Press a button, a handle or a lock along one axis."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, body, site
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    both,
    distance,
    near,
    outcome,
    shifted,
    weighted_distance,
)


@compilable
def _button(f: Frame, radius: float, gap: float, travel: float) -> tuple[float, float, float]:
    """The fingertips' distance from the button, and scores for being at it and for pressing it."""
    away = distance(f.obj, f.tcp)
    return away, near(away, radius, distance(f.obj, f.tcp_start)), near(gap, 0.005, travel)


@compilable
def _from_above(f: Frame, fingers: float) -> Outcome:
    gap = abs(f.target.z - f.obj.z)
    away, close, pressed = _button(f, 0.01, gap, f.anchor.x)
    reward = 5.0 * both(fingers, close) + (5.0 * pressed if away <= 0.03 else 0.0)
    return outcome(reward, gap <= 0.024, away <= 0.05, f.opening > 0, close, pressed, gap)


def button_press_topdown(f: Frame) -> Outcome:
    return _from_above(f, 1.0 - f.opening)


def button_press_topdown_wall(f: Frame) -> Outcome:
    return _from_above(f, f.opening)


@compilable
def _from_the_front(f: Frame, travel: float) -> Outcome:
    gap = abs(f.target.y - f.obj.y)
    away, close, pressed = _button(f, 0.05, gap, travel)
    reward = 2.0 * both(f.opening, close) + (8.0 * pressed if away <= 0.05 else 0.0)
    return outcome(reward, gap <= 0.02, away <= 0.05, f.opening > 0, close, pressed, gap)


def button_press(f: Frame) -> Outcome:
    return _from_the_front(f, f.anchor.x)


def coffee_button(f: Frame) -> Outcome:
    return _from_the_front(f, 0.03)


def button_press_wall(f: Frame) -> Outcome:
    gap = abs(f.target.y - f.obj.y)
    away, close, pressed = _button(f, 0.01, gap, f.anchor.x)
    if away > 0.07:
        reward = 2.0 * both((1.0 - f.opening) / 2.0, close)
    else:
        reward = 2.0 + 2.0 * (1.0 + f.opening) + 4.0 * pressed * pressed
    return outcome(reward, gap <= 0.03, away <= 0.05, f.opening > 0, close, pressed, gap)


def handle_press(f: Frame) -> Outcome:
    gap, away = abs(f.obj.z - f.target.z), distance(f.obj, f.tcp)
    pressed = near(gap, 0.02, abs(abs(f.anchor.z - f.target.z) - 0.02))
    close = near(away, 0.02, abs(distance(f.anchor, f.tcp_start) - 0.02))
    reward = SOLVED if gap <= 0.02 else 10.0 * both(close, pressed)
    return outcome(reward, gap <= 0.02, away <= 0.05, True, close, pressed, gap)


def door_lock(f: Frame) -> Outcome:
    gap = abs(f.target.z - f.obj.z)
    away = weighted_distance(f.obj, f.left_pad, (0.25, 1.0, 0.5))
    # The stock margin is measured to a live view of the pad, so it is the distance itself.
    close, pressed = near(away, 0.01, away), near(gap, 0.005, 0.1)
    reward = 2.0 * both(f.opening, close) + 8.0 * pressed
    return outcome(reward, gap <= 0.02, away <= 0.05, f.opening > 0, close, pressed, gap)


def door_unlock(f: Frame) -> Outcome:
    gap, weights = abs(f.target.x - f.obj.x), (0.25, 1.0, 0.5)
    away = weighted_distance(shifted(f.hand, 0.0, 0.055, 0.07), f.obj, weights)
    margin = weighted_distance(shifted(f.tcp_start, 0.0, 0.055, 0.07), f.marks[0], weights)
    close, pressed = near(away, 0.02, margin), near(gap, 0.005, 0.1)
    reward = 2.0 * close + 8.0 * pressed
    return outcome(reward, gap <= 0.02, away <= 0.05, f.opening > 0, close, pressed, gap)


_TOP = Observed(body("button", z=0.193), wxyz="button")
_FRONT = Observed(body("button", y=-0.193), wxyz="button")
_TRAVEL = "_obj_to_target_init"
_HANDLE = Task(handle_press, Observed(site("handleStart")), anchor="_handle_init_pos")

TASKS = {
    "button-press-topdown-v3": Task(button_press_topdown, _TOP, anchor=_TRAVEL),
    "button-press-topdown-wall-v3": Task(button_press_topdown_wall, _TOP, anchor=_TRAVEL),
    "button-press-v3": Task(button_press, _FRONT, anchor=_TRAVEL),
    "button-press-wall-v3": Task(button_press_wall, _FRONT, anchor=_TRAVEL),
    "coffee-button-v3": Task(
        coffee_button, Observed(site("buttonStart"), fixed=(1.0, 0.0, 0.0, 0.0))
    ),
    "handle-press-v3": _HANDLE,
    "handle-press-side-v3": _HANDLE,
    "door-lock-v3": Task(door_lock, Observed(site("lockStartLock"), wxyz="door_link")),
    "door-unlock-v3": Task(
        door_unlock, Observed(site("lockStartUnlock"), wxyz="door_link"), marks=(body("lock_link"),)
    ),
}
