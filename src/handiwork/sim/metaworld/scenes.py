"""A task's MuJoCo model and the rows that its episodes start from, taken from the stock package.

Resets are not rewritten. The stock one depends on the goal alone, so it runs once for each goal.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import mujoco
import numpy as np

from handiwork.files import Arrays
from handiwork.sim.metaworld import rows, varying
from handiwork.sim.metaworld.fast.plan import Plan, own_substeps, task_substeps
from handiwork.sim.metaworld.frame import Task
from handiwork.sim.metaworld.own.scene import scene_stamp
from handiwork.sim.metaworld.source import Source, read_source
from handiwork.sim.metaworld.stock import (
    StockEnv,
    new_env,
    row_of,
    scene_spec,
    start_episode,
    with_extras,
)
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.pool import Floats
from handiwork.sim.storage import short_hash, stored


@dataclass(frozen=True)
class Scene:
    task: Task
    model: Any
    mocap_bounds: Floats  # (2, 3): low, high
    observation_bounds: Floats  # (2, 39): what the stock step clips to
    start_rows: Floats  # (goals, row)
    start_observations: Floats  # (goals, 39 or more)
    source: Source
    substeps: int | None  # of fast physics; with None, the task always runs exact

    @cached_property
    def fast_plan(self) -> Plan | None:
        return Plan(self.model, self.substeps) if self.substeps else None

    def rest_resized(self, row: Floats, obs: Floats, size: float) -> None:
        """Change a start, so that objects of that size rest where the usual ones did."""
        for in_row, in_obs, half_height in self.lifts:
            row[in_row] += (size - 1.0) * half_height
            obs[in_obs] += (size - 1.0) * half_height

    @cached_property
    def lifts(self) -> list[tuple[list[int], list[int], float]]:
        """Where a row and an observation have each resizable object's z, and half its height."""
        found = []
        for one in varying.resizable(self.model):
            in_row = [rows.QPOS + one.height]
            in_obs: list[int] = []
            for obj, z in (self.task.obj, 6), (self.task.second_obj, 13):
                part = obj and getattr(self.model, obj.position.kind)(obj.position.name)
                if part and getattr(part, "bodyid", [part.id])[0] == one.body:
                    in_row += [rows.PREVIOUS + z] + [rows.OBJ_START + 2] * (z == 6)
                    in_obs += z, rows.FRAME_SIZE + z
            found.append((in_row, in_obs, one.half_height))
        return found


def load_scene(name: str | Source, goals: Floats) -> Scene:
    source = read_source(name)
    task, fixed = _fixed(source)
    starting = partial(_starts, source, fixed["model"], task, goals)
    if source.own:
        starts = starting()
        substeps = own_substeps(source.own, fixed["model"])
    else:
        entry = f"starts/{source.key}{'-pose' * source.pose}-{short_hash(goals.tobytes())}"
        starts = stored(entry, starting)
        substeps = task_substeps(source.task)
    return Scene(task, **fixed, **starts, source=source, substeps=substeps)


def load_model(name: str | Source) -> Any:
    """A new copy of a scene's model."""
    return _fixed(read_source(name))[1]["model"]


def _fixed(source: Source) -> tuple[Task, dict[str, Any]]:
    if source.own:
        task, arrays = _own_model(source, scene_stamp(source.own))
    else:
        task = TASKS[source.task]
        arrays = stored(f"models/{source.key}", partial(_stock_model, source, task))
    model = mujoco.MjModel.from_binary_path("scene.mjb", {"scene.mjb": arrays["model"].tobytes()})
    return task, arrays | {"model": model}


@lru_cache(maxsize=8)  # in memory only, since the file may read anything
def _own_model(source: Source, stamp: object) -> tuple[Task, Arrays]:
    env = new_env(source)
    return env.task, _packed(_without_visuals(source, env.task), env)


def _stock_model(source: Source, task: Task) -> Arrays:
    model = _without_visuals(source, task)
    return _packed(model, new_env(source, model=model))


def _without_visuals(source: Source, task: Task) -> Any:
    """The stock scene without what is only drawn: a seventh of the size, and the same physics."""
    spec = scene_spec(source)
    spec.compiler.discardvisual = True
    for name in sorted(task.geoms()):
        # The compiler keeps a geom that something refers to.
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_FRAMEPOS, objtype=mujoco.mjtObj.mjOBJ_GEOM, objname=name
        )
    model = spec.compile()
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR
    return model


def _packed(model: Any, env: StockEnv) -> Arrays:
    model.eq_data[:] = env.model.eq_data  # the stock constructor rewrites the hand's weld
    content = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, content)
    space = env.sawyer_observation_space
    return {
        "model": content,
        "mocap_bounds": np.array([env.mocap_low, env.mocap_high], np.float64),
        "observation_bounds": np.array([space.low, space.high]),
    }


def _starts(source: Source, model: Any, task: Task, goals: Floats) -> Arrays:
    env = new_env(source, model=model)
    start_rows, observations = [], []
    for goal in goals:
        observations.append(with_extras(env, start_episode(env, goal), source.extras))
        start_rows.append(np.append(row_of(env, task.anchor), source.extras.first_tail))
    return {"start_rows": np.array(start_rows), "start_observations": np.array(observations)}
