"""One thread's MuJoCo data for one task, described to the compiled step by addresses."""

from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from handiwork.sim.metaworld import rows, varying
from handiwork.sim.metaworld.capi import share_model
from handiwork.sim.metaworld.fast.plan import Plan
from handiwork.sim.metaworld.fast.step import compile_fast_step
from handiwork.sim.metaworld.frame import MAX_MARKS, Observed, Part, body, site
from handiwork.sim.metaworld.scenes import Scene
from handiwork.sim.suites import OBSERVATION_SIZE

_ADDRESS = np.intp
_POINT = np.dtype([("address", _ADDRESS), ("offset", np.float64, 3)], align=True)
_ARM = {
    "hand": body("hand"),
    "left_claw": body("leftclaw"),
    "right_claw": body("rightclaw"),
    "left_pad": body("leftpad"),
    "right_pad": body("rightpad"),
    "left_tip": site("leftEndEffector"),
    "right_tip": site("rightEndEffector"),
}
_OBSERVED = np.dtype(
    [("position", _POINT), ("rotation", _ADDRESS), ("is_matrix", bool)], align=True
)
PATCH = np.dtype(
    [("address", _ADDRESS), ("value", np.float64), ("factor", np.int32), ("inverse", bool)],
    align=True,
)
THREAD_DATA = np.dtype(
    [
        *[(name, _ADDRESS) for name in ("model", "data", "reward", "fixtures", "joint")],
        *[(name, _ADDRESS) for name in ("mocap_pos", "mocap_quat", "ctrl", "patches")],
        *[(name, _ADDRESS) for name in ("fast_step", "plan")],  # zero on exact physics
        *[(name, _POINT) for name in _ARM],
        *[(f"mark_{index}", _POINT) for index in range(MAX_MARKS)],
        ("obj", _OBSERVED),
        ("second_obj", _OBSERVED),
        *[(name, np.int64) for name in ("state_size", "fixtures_size", "patch_count")],
        *[(name, np.int64) for name in ("left_pad_geom", "right_pad_geom", "held_geom")],
        *[(name, _ADDRESS) for name in ("values", "views", "members", "shown")],  # `ExtraValues`
        *[(f"{name}_count", np.int64) for name in ("value", "view", "contact", "geom", "shown")],
        *[(name, np.int64) for name in ("pose", "task_state_size")],
        ("swing", np.float64),
        ("mocap_bounds", np.float64, (2, 3)),
        ("observation_bounds", np.float64, (2, OBSERVATION_SIZE)),
    ],
    align=True,
)


class ThreadData:
    """Owns the memory that ``record`` points into."""

    def __init__(self, scene: Scene, reward_address: int, varied: bool, plan: Plan | None) -> None:
        task, model = scene.task, scene.model
        self._scene = scene
        self._data = data = mujoco.MjData(model)
        self._constants: list[NDArray[np.float64]] = []
        self._fixtures = np.concatenate([model.body_pos, model.site_pos])
        patches = varying.patches(model) if varied else []
        self._own = own = {patch.array: getattr(model, patch.array).copy() for patch in patches}
        own["body_pos"], own["site_pos"] = np.split(self._fixtures, [model.nbody])
        self._model = share_model(model, own)
        self._plan = plan
        if plan:
            plan.adjust(self._model["opt"])
        entries = [
            (_address(own[patch.array]) + 8 * index, value, patch.factor, patch.inverse)
            for patch in patches
            for index, value in zip(patch.indices.tolist(), patch.values, strict=True)
        ]
        self._patches = np.array(entries, PATCH)

        extras = scene.source.extras
        self.values = np.zeros(extras.layout.state.stop * extras.needed)
        views = [_address(view) + 8 * i for view in extras.views(data) for i in range(len(view))]
        self._extras = {
            "values": self.values,
            "views": np.array(views, np.intp),
            "members": extras.members(model),
            "shown": np.array(extras.shown, np.int64),
        }

        marks = [*task.marks, *[None] * (MAX_MARKS - len(task.marks))]
        fields = {
            "model": _address(self._model),
            "data": data._address,
            "reward": reward_address,
            "fast_step": compile_fast_step() if plan else 0,
            "plan": _address(plan.record) if plan else 0,
            "fixtures": _address(self._fixtures),
            "joint": _address(data.joint(task.joint).qpos) if task.joint else self._constant(0.0),
            "mocap_pos": _address(data.mocap_pos),
            "mocap_quat": _address(data.mocap_quat),
            "ctrl": _address(data.ctrl),
            "patches": _address(self._patches),
            "patch_count": len(self._patches),
            **{name: self._point(part) for name, part in _ARM.items()},
            **{f"mark_{index}": self._point(part) for index, part in enumerate(marks)},
            "obj": self._observed(task.obj),
            "second_obj": self._observed(task.second_obj),
            "state_size": mujoco.mj_stateSize(model, rows.STATE),
            "fixtures_size": self._fixtures.size,
            "left_pad_geom": model.geom("leftpad_geom").id,
            "right_pad_geom": model.geom("rightpad_geom").id,
            "held_geom": model.geom(task.held).id if task.held else -1,
            **{name: _address(array) for name, array in self._extras.items()},
            "value_count": len(self.values),
            "view_count": len(views),
            "contact_count": len(extras.contacts),
            "geom_count": model.ngeom,
            "shown_count": len(extras.shown),
            "pose": extras.pose,
            "task_state_size": len(extras.state),
            "swing": task.swing,
            "mocap_bounds": scene.mocap_bounds,
            "observation_bounds": scene.observation_bounds,
        }
        self.record = tuple(fields[name] for name in THREAD_DATA.names or ())

    def _constant(self, *values: float) -> int:
        self._constants.append(np.array(values))
        return _address(self._constants[-1])

    def _view(self, part: Part) -> Any:
        return getattr(self._data, part.kind)(part.name)

    def _point(self, part: Part | None) -> tuple[int, tuple[float, ...]]:
        if part is None:
            return self._constant(0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        return _address(self._view(part).xpos), part.offset

    def _observed(self, observed: Observed | None) -> tuple[Any, int, bool]:
        if observed is None:
            return self._point(None), self._constant(0.0, 0.0, 0.0, 0.0), False
        if observed.xyzw:
            return self._point(observed.position), _address(self._view(observed.xyzw).xmat), True
        if observed.wxyz:
            return (
                self._point(observed.position),
                _address(self._data.body(observed.wxyz).xquat),
                False,
            )
        return self._point(observed.position), self._constant(*observed.fixed), False


def _address(array: NDArray[Any]) -> int:
    return array.ctypes.data
