"""A task's MuJoCo model and the rows that its episodes start from, taken from the stock package.

Resets are not rewritten. The stock one depends on the goal alone, so it runs once for each goal.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import mujoco
import numpy as np

from handiwork.cache import cached
from handiwork.files import Arrays
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.frame import Task
from handiwork.sim.metaworld.stock import StockEnv, new_env, start_episode
from handiwork.sim.metaworld.storage import cache_folder, short_hash
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.pool import Floats


@dataclass(frozen=True)
class Scene:
    task: Task
    model: Any
    mocap_bounds: Floats  # (2, 3): low, high
    observation_bounds: Floats  # (2, 39): what the stock step clips to
    start_rows: Floats  # (goals, row)
    start_observations: Floats  # (goals, 39)


def load_scene(name: str, goals: Floats) -> Scene:
    task = TASKS[name]
    stock = cache(partial(new_env, name))
    fixed = cached(cache_folder() / "models" / f"{name}.safetensors", lambda: _model(stock(), task))
    starts = cached(
        cache_folder() / "starts" / f"{name}-{short_hash(goals.tobytes())}.safetensors",
        lambda: _starts(stock(), task, goals),
    )
    model = mujoco.MjModel.from_binary_path(
        "scene.mjb", {"scene.mjb": fixed.pop("model").tobytes()}
    )
    return Scene(task, model, **fixed, **starts)


def _model(env: StockEnv, task: Task) -> Arrays:
    """The stock scene without what is only drawn: a seventh of the size, and the same physics."""
    spec = mujoco.MjSpec.from_file(env.model_name)
    spec.compiler.discardvisual = True
    for name in sorted(task.geoms()):
        # The compiler keeps a geom that something refers to.
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_GEOM, objname=name
        )
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
    model.eq_data[:] = env.model.eq_data  # the stock constructor rewrites the hand's weld
    content = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, content)
    space = env.sawyer_observation_space
    return {
        "model": content,
        "mocap_bounds": np.array([env.mocap_low, env.mocap_high], np.float64),
        "observation_bounds": np.array([space.low, space.high]),
    }


def _starts(env: StockEnv, task: Task, goals: Floats) -> Arrays:
    start_rows, observations = [], []
    for goal in goals:
        observations.append(start_episode(env, goal))
        fields = np.zeros(rows.PHYSICS)
        fields[rows.TARGET :][:3] = env._target_pos
        fields[rows.OBJ_START :][:3] = env.obj_init_pos
        fields[rows.TCP_START :][:3] = env.init_tcp
        fields[rows.ANCHOR :][:3] = getattr(env, task.anchor) if task.anchor else 0.0
        fields[rows.PREVIOUS :] = observations[-1][: rows.FRAME_SIZE]
        state = np.empty(mujoco.mj_stateSize(env.model, rows.STATE))
        mujoco.mj_getState(env.model, env.data, state, rows.STATE)
        fixtures = env.model.body_pos.ravel(), env.model.site_pos.ravel()
        start_rows.append(np.concatenate([fields, state, *fixtures]))
    return {"start_rows": np.array(start_rows), "start_observations": np.array(observations)}
