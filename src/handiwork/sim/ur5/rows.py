"""A UR5 episode as a row of numbers: starting one, and reading its world."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.pool import Floats, Ints
from handiwork.sim.ur5 import kinematics
from handiwork.sim.ur5.scene import DROP_RADIUS, STROKE, Scene, World

Rows = NDArray[Any]  # of `row_type`

_ARM_JOINTS = 8  # with the fingers
_NEWTON_STEPS = 8


@cache
def row_type(scene: Scene) -> np.dtype[Any]:
    """The first three fields are MuJoCo's full physics state."""
    props, drops = len(scene.props), sum(prop.drops for prop in scene.props)
    shapes: dict[str, Any] = {
        "time": (),
        "qpos": (_ARM_JOINTS + 7 * props + 3 * drops,),
        "qvel": (_ARM_JOINTS + 6 * props + 3 * drops,),
        # What the controller aims for.
        **{"joints": (6,), "finger": (), "place": (3,), "turn": (3, 3), "twist": (6,)},
        **{"scales": (props,), "notes": (scene.notes,), "seed": ()},
    }
    return np.dtype([(name, np.float64, shape) for name, shape in shapes.items()])


def as_numbers(rows: Rows) -> Floats:
    """A view of the same memory."""
    return rows.view(np.float64).reshape(len(rows), -1)


def as_rows(scene: Scene, numbers: Floats) -> Rows:
    return np.ascontiguousarray(numbers, np.float64).view(row_type(scene))[:, 0]


def start(scene: Scene, seeds: Ints) -> Rows:
    """Each seed gives a layout."""
    rows = np.zeros(len(seeds), row_type(scene))
    lowest, highest = np.array([prop.scales for prop in scene.props]).T
    for row, seed in zip(rows, seeds.tolist(), strict=True):
        rng = np.random.default_rng(seed)
        row["scales"] = scales = rng.uniform(lowest, highest, len(lowest))
        layout, poses, drops = scene.layout(rng, scales), [], []
        for prop, scale, (x, y), yaw in zip(scene.props, scales, *layout[1:], strict=True):
            poses += [x, y, prop.height * scale / 2, np.cos(yaw / 2), 0.0, 0.0, np.sin(yaw / 2)]
            for drop in range(prop.drops):  # in a spiral, which settles at once
                drops += [x + 0.0098 * np.cos(2.4 * drop), y + 0.0098 * np.sin(2.4 * drop)]
                drops += [0.036 * scale + DROP_RADIUS * (1.0 + 0.9 * drop)]
        row["qpos"][_ARM_JOINTS:], row["place"] = poses + drops, layout.tool
    rows["seed"], rows["turn"], rows["finger"] = seeds, scene.upright, STROKE / 2
    joints = np.tile(scene.posture, (len(rows), 1))
    for _ in range(_NEWTON_STEPS):
        change = kinematics.approach(joints, rows["place"], rows["turn"]) - joints
        joints += np.clip(change, -0.5, 0.5)
    rows["joints"] = rows["qpos"][:, :6] = joints
    rows["qpos"][:, 6:_ARM_JOINTS] = STROKE / 2
    return rows


def world(scene: Scene, rows: Rows) -> World:
    qpos, props = rows["qpos"], len(scene.props)
    chain = kinematics.frames(qpos[:, :6])
    poses = qpos[:, _ARM_JOINTS : _ARM_JOINTS + 7 * props].reshape(len(rows), props, 7)
    drops = qpos[:, _ARM_JOINTS + 7 * props :]
    return World(
        tool=chain[:, 6, :3, 3],
        turn=chain[:, 6, :3, :3],
        twist=(kinematics.jacobians(chain) @ rows["qvel"][:, :6, None])[..., 0],
        gap=np.clip((qpos[:, 6] + qpos[:, 7]) / STROKE, 0.0, 1.0),
        joints=qpos[:, :6],
        places=poses[..., :3],
        quats=poses[..., 3:],
        scales=rows["scales"],
        drops=drops.reshape(len(rows), drops.shape[1] // 3, 3),
        notes=rows["notes"],
    )


def put_down(scene: Scene, row: Any, prop: int, place: Floats) -> None:
    """Stand a prop on the table, at rest."""
    height = scene.props[prop].height * row["scales"][prop] / 2
    row["qpos"][_ARM_JOINTS + 7 * prop :][:7] = *place, height, 1.0, 0.0, 0.0, 0.0
    row["qvel"][_ARM_JOINTS + 6 * prop :][:6] = 0.0
