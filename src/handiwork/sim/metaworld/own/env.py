"""A user's task as an environment of the ``metaworld`` package.

So its starts, its pictures and ``sim="stock"`` come about as they do for the benchmark's tasks.
"""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from gymnasium.spaces import Box
from metaworld.sawyer_xyz_env import SawyerXYZEnv

from handiwork.sim.metaworld import mjcf
from handiwork.sim.metaworld.frame import MAX_MARKS, Frame, Observed, Task, Vec, body
from handiwork.sim.metaworld.own.definition import Definition
from handiwork.sim.metaworld.own.scene import beside_the_arm, build_spec, users_bodies
from handiwork.sim.metaworld.robots import Robot
from handiwork.sim.pool import INFO_KEYS, Floats

_ZERO = Vec(0.0, 0.0, 0.0)


class OwnEnv(SawyerXYZEnv):  # type: ignore[misc]
    """Its goal vector is one number, which seeds the file's ``start``."""

    def __init__(self, own: Definition, robot: Robot | None) -> None:
        self.own, self._robot, self._extras = own, robot, own.extras(False)
        self.task_state = np.array(self._extras.state)
        self._obj_first: Floats | None = None
        super().__init__(hand_low=(-0.5, 0.4, 0.05), hand_high=(0.5, 1.0, 0.5))
        self.hand_init_pos = np.array([0.0, 0.6, 0.2])
        self.goal_space = Box(-np.inf, np.inf, (3,), np.float64)
        self._members = self._extras.members(self.model)
        first, *others = (Observed(body(name), wxyz=name) for name in own.objects)
        self.task = Task(own.outcome, first, others[0] if others else None, joint=own.joint)

    @property
    def model_name(self) -> str:
        return self.own.path

    def reset_model(self) -> Floats:
        self._reset_hand()
        with self.own.running("start"):
            start = self.own.start(np.random.default_rng(int(self._last_rand_vec[0])))
        if not isinstance(start, Mapping):
            raise self.own.error("start", f"start must give positions by name, not {start!r}")
        self._target_pos = np.zeros(3)
        for name, value in start.items():
            self._place(name, value)
        self.model.site("goal").pos = self._target_pos
        mujoco.mj_forward(self.model, self.data)
        self.obj_init_pos, self._obj_first = self._get_pos_objects()[:3], None
        obs = self._get_obs()
        self.task_state = np.array(self._extras.state)
        self.own.outcome(self._frame(obs, 0.0, obs[4:7]), self._values())  # a fault shows best here
        return obs

    def evaluate_state(self, obs: Floats, action: Floats) -> tuple[float, dict[str, float]]:
        if self._obj_first is None:
            self._obj_first = obs[4:7].copy()
        frame, values = self._frame(obs, float(action[3]), self._obj_first), self._values()
        outcome = self.own.outcome(frame, values)
        self.task_state = values[self._extras.layout.state]
        return outcome.reward, dict(zip(INFO_KEYS, outcome, strict=True))

    def reset_mocap_welds(self) -> None:
        """The stock method would rewrite the user's welds too."""
        model, before = self.model, self.model.eq_data.copy()
        super().reset_mocap_welds()
        others = model.eq_obj1id != model.body("mocap").id
        model.eq_data[others] = before[others]

    def _values(self) -> Floats:
        return self._extras.read(self.data, self._members, self.task_state)

    def _initialize_simulation(self) -> tuple[Any, Any]:
        with beside_the_arm(self.own):
            model = build_spec(self.own, self._robot).compile()
        self._bodies = users_bodies(model)
        return model, mujoco.MjData(model)

    def _place(self, name: Any, value: Any) -> None:
        model, data = self.model, self.data
        body_id = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_BODY, str(name))
        joint_id = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, str(name))
        if name == "goal":
            place = self._target_pos
        elif name in self._bodies:
            joint_id = model.body_jntadr[body_id]
            loose = joint_id >= 0 and model.jnt_type[joint_id] == mujoco.mjtJoint.mjJNT_FREE
            place = data.joint(joint_id).qpos if loose else model.body_pos[body_id]
            if loose:
                place[3:], data.joint(joint_id).qvel = model.body_quat[body_id], 0.0
        elif joint_id >= 0:
            place, data.joint(joint_id).qvel = data.joint(joint_id).qpos, 0.0
        else:
            joints = [model.joint(one) for one in mjcf.names(model, "joint")]
            own = [j.name for j in joints if model.body(j.bodyid[0]).name in self._bodies]
            valid = ", ".join(["goal", *self._bodies, *own])
            raise self.own.error("start", f"start names {name!r}; the names are {valid}")
        sizes = {min(len(place), 3), len(place)}  # a loose body may have a quaternion too
        with self.own.running():
            numbers = np.asarray(value, np.float64).ravel()
        if len(numbers) not in sizes or not np.isfinite(numbers).all():
            counts = " or ".join(map(str, sorted(sizes)))
            raise self.own.error("start", f"start must give {name} {counts} numbers, not {value!r}")
        place[: len(numbers)] = numbers

    def _get_pos_objects(self) -> Floats:
        return np.concatenate([self.data.body(name).xpos for name in self.own.objects[:2]])

    def _get_quat_objects(self) -> Floats:
        return np.concatenate([self.data.body(name).xquat for name in self.own.objects[:2]])

    def _frame(self, obs: Floats, grip: float, obj_first: Floats) -> Frame:
        def vec(array: Floats) -> Vec:
            return Vec(*array[:3].tolist())

        task, data = self.task, self.data
        return Frame(
            hand=vec(obs),
            opening=float(obs[3]),
            tcp=vec(self.tcp_center),
            left_pad=vec(data.body("leftpad").xpos),
            right_pad=vec(data.body("rightpad").xpos),
            grip=grip,
            obj=vec(obs[4:]),
            quat=tuple(obs[7:11].tolist()),
            second_obj=vec(obs[11:]),
            touching=False,  # the contact forces decide
            joint=float(data.joint(task.joint).qpos[0]) if task.joint else 0.0,
            marks=(_ZERO,) * MAX_MARKS,  # type: ignore[arg-type]
            target=vec(self._target_pos),
            obj_start=vec(self.obj_init_pos),
            tcp_start=vec(self.init_tcp),
            anchor=_ZERO,
            obj_first=vec(obj_first),
            extras=0,
        )
