"""The MuJoCo model of a scene: the arm from its published dimensions, in primitive shapes."""

import math
from functools import cache
from typing import Any

import mujoco
import numpy as np

from handiwork.sim.pool import Floats
from handiwork.sim.ur5.kinematics import LENGTHS, OFFSETS, TOOL_LENGTH, TWISTS
from handiwork.sim.ur5.scene import DROP_RADIUS, STEP_SECONDS, STROKE, Prop, Scene

PHYSICS_STEPS = 5
SERVO_LAG = 0.06  # seconds: each joint's damping over its stiffness
_STIFFNESS = (3000, 3000, 2000, 400, 400, 200)
_TORQUES = (150, 150, 150, 28, 28, 28)
_MASSES = (3.7, 8.393, 2.33, 1.219, 1.219, 0.1879)
_GREY, _BLUE, _DARK = "0.72 0.73 0.75 1", "0.42 0.65 0.82 1", "0.16 0.16 0.18 1"
_ARM, _TABLE, _SOLID, _SKIN, _DROP, _WALL, _STAND = (1 << bit for bit in range(7))
# What each kind of geom collides with. A container has walls for its drops, a capsule for the
# fingers and a cylinder to stand on, since each of those pairs has a fast, stable collision test.
_COLLIDES_WITH = {
    _ARM: _TABLE | _SOLID | _SKIN,
    _SOLID: _SOLID | _SKIN,
    _SKIN: _SKIN,
    _DROP: _TABLE | _SOLID | _WALL | _DROP,
    _STAND: _TABLE,
}
# The walls are only to be seen, so they are sites, and the first ones.
_ROOM = ("-.6 0 1", ".01 2 1"), ("0 -1.3 1", "2 .01 1"), ("0 1.3 1", "2 .01 1")
# Each link's cylinders: the two ends in its joint's frame, the radius and the colour.
_TUBES = (
    [("0 0 .025 0 0 .145", 0.06, _GREY), ("0 0 .145 0 0 .158", 0.057, _BLUE),
     ("0 0 .089 0 -.07 .089", 0.058, _GREY)],
    [("0 0 .07 0 0 .192", 0.06, _GREY), ("0 0 .192 0 0 .205", 0.057, _BLUE),
     ("0 0 .136 -.425 0 .136", 0.043, _GREY),
     ("-.425 0 .07 -.425 0 .192", 0.06, _GREY), ("-.425 0 .192 -.425 0 .205", 0.057, _BLUE)],
    [("0 0 -.03 0 0 .07", 0.055, _GREY), ("0 0 .016 -.392 0 .016", 0.036, _GREY),
     ("-.392 0 -.03 -.392 0 .063", 0.039, _GREY), ("-.392 0 -.04 -.392 0 -.03", 0.037, _BLUE)],
    [("0 0 .063 0 0 .109", 0.037, _GREY), ("0 .045 .109 0 -.047 .109", 0.039, _GREY),
     ("0 .055 .109 0 .045 .109", 0.037, _BLUE)],
    [("0 0 .047 0 0 .095", 0.037, _GREY), ("0 -.045 .095 0 .047 .095", 0.039, _GREY),
     ("0 -.055 .095 0 -.045 .095", 0.037, _BLUE)],
    [("0 0 .047 0 0 .0823", 0.036, _GREY)],
)  # fmt: skip


@cache
def base_model(scene: Scene) -> Any:
    """With every prop at its largest. Others must not change it."""
    return mujoco.MjModel.from_xml_string(_mjcf(scene))


def relative_scales(scene: Scene, scales: Floats) -> Floats:
    return scales / [prop.scales[1] for prop in scene.props]


def resize(model: Any, scene: Scene, scales: Floats) -> None:
    """Give a copy of `base_model` an episode's sizes. Masses and inertias stay."""
    base, factors = base_model(scene), np.ones(model.nbody)
    factors[[model.body(prop.name).id for prop in scene.props]] = relative_scales(scene, scales)
    each = factors[model.geom_bodyid]
    model.geom_size[:], model.geom_pos[:] = base.geom_size, base.geom_pos
    model.geom_size *= each[:, None]
    model.geom_pos *= each[:, None]
    model.geom_rbound[:] = base.geom_rbound * each


def _mjcf(scene: Scene) -> str:
    servos = "".join(
        f'<position joint="joint{joint}" kp="{stiffness}" kv="{stiffness * SERVO_LAG}" '
        f'forcerange="-{torque} {torque}"/>'
        for joint, (stiffness, torque) in enumerate(zip(_STIFFNESS, _TORQUES, strict=True))
    )
    drops = "".join(_drop(prop) * prop.drops for prop in scene.props)
    walls = "".join(
        f'<site type="box" pos="{place}" size="{size}" rgba=".84 .85 .86 1"/>'
        for place, size in _ROOM
    )
    # The midphase's boxes would not follow `resize`.
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <size memory="2M"/>
      <option timestep="{STEP_SECONDS / PHYSICS_STEPS}" integrator="implicitfast" tolerance="1e-6"
              cone="elliptic" impratio="5">
        <flag midphase="disable"/>
      </option>
      <visual><headlight ambient=".4 .4 .4" diffuse=".35 .35 .35" specular="0 0 0"/></visual>
      <default><geom contype="0" conaffinity="0" solref=".04 1" solimp=".95 .99 .001"/></default>
      <worldbody>
        <light directional="true" pos=".9 -.4 2" dir="-.3 .25 -1" diffuse=".45 .45 .45"/>
        <geom name="table" type="plane" size="2 2 1" rgba=".62 .52 .42 1" {_kind(_TABLE)}/>
        {walls}
        <body name="base" euler="0 0 {math.pi}">
          <geom type="cylinder" fromto="0 0 0 0 0 .025" size=".075" rgba="{_DARK}"/>
          {_link(0)}
        </body>
        {"".join(map(_prop, scene.props))}{drops}
      </worldbody>
      <equality>
        <joint joint1="finger1" joint2="finger-1" solref=".04 1" solimp=".99 .999 .001"/>
      </equality>
      <actuator>
        {servos}
        <position joint="finger1" kp="1000" forcerange="-20 20"/>
        <position joint="finger-1" kp="1000" forcerange="-20 20"/>
      </actuator>
    </mujoco>"""


def _kind(*kinds: int) -> str:
    affinity = np.bitwise_or.reduce([_COLLIDES_WITH.get(kind, 0) for kind in kinds])
    return f'contype="{sum(kinds)}" conaffinity="{affinity}"'


def _link(joint: int) -> str:
    place = 'pos="0 0 0"'
    if joint:
        twist = TWISTS[joint - 1] * math.pi / 2
        place = f'pos="{LENGTHS[joint - 1]} 0 {OFFSETS[joint - 1]}" euler="{twist} 0 0"'
    tubes = _TUBES[joint]
    # The shoulder and the upper arm cannot reach what is in the workspace.
    geoms = "".join(
        f'<geom type="cylinder" fromto="{ends}" size="{radius}" rgba="{colour}" '
        f'mass="{_MASSES[joint] / len(tubes)}" {_kind(_ARM) * (joint > 1 and colour == _GREY)}/>'
        for ends, radius, colour in tubes
    )
    return f"""
    <body name="link{joint}" {place} gravcomp="1">
      <joint name="joint{joint}" armature="{0.5 if joint < 3 else 0.1}"/>
      {geoms}{_link(joint + 1) if joint < 5 else _gripper()}
    </body>"""


def _gripper() -> str:
    fingers = "".join(
        f"""
        <body name="finger{side}" pos="0 0 {TOOL_LENGTH}" gravcomp="1">
          <joint name="finger{side}" type="slide" axis="{side} 0 0" range="0 {STROKE / 2}"
                 damping="50" armature=".5"/>
          <geom type="box" pos="{side * 0.005} 0 -.022" size=".005 .012 .038" mass=".05"
                friction="1.2" rgba="{_GREY}" {_kind(_ARM)}/>
        </body>"""
        for side in (1, -1)
    )
    return f"""
    <body name="gripper" pos="0 0 {OFFSETS[5]}" gravcomp="1">
      <geom type="cylinder" fromto="0 0 0 0 0 .06" size=".034" mass=".5" rgba="{_DARK}"/>
      <geom type="box" pos="0 0 .075" size=".054 .022 .016" mass=".3" rgba="{_DARK}"
            {_kind(_ARM)}/>
      <site name="tool" pos="0 0 {TOOL_LENGTH}" rgba="0 0 0 0"/>
      {fingers}
    </body>"""


def _prop(prop: Prop) -> str:
    radius, half = prop.radius * prop.scales[1], prop.height * prop.scales[1] / 2
    floor, colour = 0.018 * prop.scales[1], f'rgba="{prop.colour}"'  # half its thickness
    if prop.shape == "cube":
        geoms = f'<geom type="box" size="{half} {half} {half}" {colour} {_kind(_SOLID, _STAND)}/>'
    else:
        bowl = prop.shape == "bowl"
        foot = 0.75 * radius if bowl else radius
        disc = f'type="cylinder" pos="0 0 {floor - half}" size="{foot} {floor}" {colour}'
        geoms = f"<geom {disc} {_kind(_STAND, _SOLID if bowl else _WALL)}/>"
        sides = 12 if bowl else 8
        geoms += _walls(foot, radius, half, sides, f"{colour} {_kind(_SOLID if bowl else _WALL)}")
        if not bowl:
            geoms += (
                f'<geom type="capsule" size="{radius} {0.95 * half - radius}" group="3" '
                f"{_kind(_SKIN, _STAND)}/>"
            )
    inertia = prop.mass * (radius**2 + half**2) / 3
    low = 0.0 if prop.shape == "cube" else -0.25 * half  # a vessel's foot is heavy
    return f"""
    <body name="{prop.name}">
      <freejoint/>
      <inertial pos="0 0 {low}" mass="{prop.mass}" diaginertia="{inertia} {inertia} {inertia}"/>
      {geoms}
    </body>"""


def _walls(foot: float, rim: float, half: float, sides: int, attributes: str) -> str:
    lean, thickness = math.atan2(rim - foot, 2 * half), 0.002
    out = (foot + rim) / 2 - thickness
    size = f"{thickness} {rim * math.tan(math.pi / sides)} {half / math.cos(lean) - 0.001}"
    return "".join(
        f'<geom type="box" size="{size}" pos="{out * math.cos(a)} {out * math.sin(a)} 0" '
        f'xyaxes="{math.cos(a) * math.cos(lean)} {math.sin(a) * math.cos(lean)} {-math.sin(lean)} '
        f'{-math.sin(a)} {math.cos(a)} 0" {attributes}/>'
        for a in np.linspace(0, 2 * math.pi, sides, endpoint=False)
    )


def _drop(container: Prop) -> str:
    """A frictionless ball, which needs no rotation. Drag keeps it from passing through a wall."""
    joints = "".join(
        f'<joint type="slide" axis="{axis}" damping=".08"/>' for axis in ("1 0 0", "0 1 0", "0 0 1")
    )
    colour = "0.95 0.75 0.1 1" if container.name == "bottle" else "0.85 0.15 0.2 1"
    return (
        f'<body>{joints}<geom size="{DROP_RADIUS}" mass=".005" condim="1" priority="1" '
        f'rgba="{colour}" {_kind(_DROP)}/></body>'
    )
