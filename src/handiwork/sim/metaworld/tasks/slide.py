"""Slide a drawer, a window or a plate."""

from handiwork.sim.jit import compilable
from handiwork.sim.metaworld.frame import Frame, Observed, Outcome, Task, body, geom, site
from handiwork.sim.metaworld.shaping import (
    SOLVED,
    arrival,
    both,
    both_mixed,
    distance,
    effort,
    near,
    near_gaussian,
    outcome,
    shifted,
    weighted_distance,
)


def drawer_open(f: Frame) -> Outcome:
    gap, weights = distance(f.obj, f.target), (3.0, 3.0, 1.0)
    opened = near(gap, 0.02, 0.2)
    margin = weighted_distance(shifted(f.target, 0.0, 0.2, 0.0), f.tcp_start, weights)
    close = near(weighted_distance(f.obj, f.hand, weights), 0.01, margin)
    at_handle = distance(f.obj, f.hand) <= 0.03
    reward = 5.0 * (close + opened)
    return outcome(reward, gap <= 0.03, at_handle, f.opening > 0, close, opened, gap)


def drawer_close(f: Frame) -> Outcome:
    gap, away = distance(f.obj, f.target), distance(f.obj, f.tcp)
    shut = near(gap, 0.05, abs(distance(f.obj_start, f.target) - 0.05))
    close = near_gaussian(away, 0.005, abs(distance(f.obj_start, f.tcp_start) - 0.005))
    fist = both_mixed(effort(f, 1.0), close)
    success = gap <= 0.05 + 0.015
    reward = SOLVED if success else (both_mixed(fist, shut) * 10.0).value
    return outcome(reward, success, away <= 0.01, True, fist.value, shut, gap)


@compilable
def _window(f: Frame, start_x: float, close: float) -> Outcome:
    gap = abs(f.obj.x - f.target.x)
    slid = near(gap, 0.05, abs(abs(start_x - f.target.x) - 0.05))
    at_handle = distance(f.obj, f.tcp) <= 0.05
    return outcome(10.0 * both(close, slid), gap <= 0.05, at_handle, True, close, slid, gap)


def window_open(f: Frame) -> Outcome:
    margin = abs(distance(f.anchor, f.tcp_start) - 0.02)
    return _window(f, f.obj_start.x, near(distance(f.obj, f.tcp), 0.02, margin))


def window_close(f: Frame) -> Outcome:
    margin = abs(distance(f.anchor, f.tcp_start) - 0.02)
    return _window(f, f.anchor.x, near_gaussian(distance(f.obj, f.tcp), 0.02, margin))


def plate_slide(f: Frame) -> Outcome:
    gap, placed = arrival(f, 0.05)
    away = distance(f.tcp, f.obj)
    close = near(away, 0.05, distance(f.tcp_start, f.obj_start))
    reward = SOLVED if gap < 0.05 else 8.0 * both(close, placed)
    return outcome(reward, gap <= 0.07, away <= 0.03, False, close, placed, gap)


def plate_drag(f: Frame) -> Outcome:
    gap, away = distance(f.obj, f.target), distance(f.tcp, f.obj)
    placed = near(gap, 0.05, distance(f.obj_start, f.target) - 0.05)
    close = near(away, 0.05, distance(f.tcp_start, f.obj_start) - 0.05)
    reward = 2.0 + 7.0 * placed if f.tcp.z <= 0.03 and away < 0.07 else 1.5 * close
    reward = SOLVED if gap < 0.05 else reward
    return outcome(reward, gap <= 0.07, away <= 0.03, False, close, placed, gap)


_PLATE = Observed(geom("puck"), xyzw=geom("puck"))
_HANDLE_START = "window_handle_pos_init"

TASKS = {
    "drawer-open-v3": Task(drawer_open, Observed(body("drawer_link", y=-0.16), wxyz="drawer_link")),
    "drawer-close-v3": Task(drawer_close, Observed(body("drawer_link", y=-0.16, z=0.05))),
    "window-open-v3": Task(window_open, Observed(site("handleOpenStart")), anchor=_HANDLE_START),
    "window-close-v3": Task(window_close, Observed(site("handleCloseStart")), anchor=_HANDLE_START),
    "plate-slide-v3": Task(plate_slide, _PLATE),
    "plate-slide-side-v3": Task(plate_drag, _PLATE),
    "plate-slide-back-v3": Task(plate_drag, _PLATE),
    "plate-slide-back-side-v3": Task(plate_drag, _PLATE),
}
