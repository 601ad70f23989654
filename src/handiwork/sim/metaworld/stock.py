"""Single environments of the ``metaworld`` package: the source of goals and starts, and the oracle.

Everything that touches that package's private attributes to set an environment up is here.
"""

import copy
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from handiwork.errors import HandiworkError
from handiwork.sim.faults import PhysicsError, checked_physics
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.extra_values import ANGLES, ExtraValues
from handiwork.sim.metaworld.mjcf import Document
from handiwork.sim.metaworld.own.scene import build_spec
from handiwork.sim.metaworld.source import Source, read_source
from handiwork.sim.metaworld.wrist import turn
from handiwork.sim.pool import Floats, failure

StockEnv = Any


def new_env(name: str | Source, reward_version: str = "v2", model: Any = None) -> StockEnv:
    """An environment that shows its goal, ready for `start_episode`.

    Copying the ``model`` of one that was never reset is many times quicker than compiling it.
    """
    if (source := read_source(name)).own:
        from handiwork.sim.metaworld.own.env import OwnEnv  # imports `metaworld`

        env = OwnEnv(source.own, source.robot)
    else:
        env = _unbuilt(source.task)
        if source.robot and model is None:
            model = scene_spec(source).compile()
        if model is not None:
            env._initialize_simulation = lambda: (own := copy.copy(model), mujoco.MjData(own))
        env.__init__(reward_function_version=reward_version)
        env.__dict__.pop("_initialize_simulation", None)
    # What `set_task` does, without its pickle.
    env._set_task_called = True
    env._partially_observable = False
    del env.sawyer_observation_space
    return env


def _unbuilt(task: str) -> StockEnv:
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS  # slow, and needless with a warm cache

    return object.__new__(ALL_V3_ENVIRONMENTS[task])


def scene_spec(source: Source) -> Any:
    if source.own:
        return build_spec(source.own, source.robot)
    document = Document(Path(_unbuilt(source.task).model_name))
    return source.robot.put_in(document) if source.robot else document.spec()


def step(env: StockEnv, action: Any, extras: ExtraValues) -> tuple[Floats, dict[str, Any]]:
    """Under pose control, the wrist's target is turned after the stock step has set it."""
    if extras.pose:
        turning, action = action[3:6], action[[0, 1, 2, 6]]

        def move(change: Any) -> None:
            type(env).set_xyz_action(env, change)
            turn(env.wrist_angles, turning, env.data.mocap_quat[0])

        env.set_xyz_action = move
    obs, _, _, _, info = env.step(action)
    if extras.pose:
        del env.set_xyz_action
    return with_extras(env, obs, extras), info


def with_extras(env: StockEnv, obs: Floats, extras: ExtraValues) -> Floats:
    if not extras.shown:
        return obs
    state = getattr(env, "task_state", np.zeros(0))
    values = extras.read(env.data, extras.members(env.model), state)
    return np.append(obs, values[extras.shown])


def row_of(env: StockEnv, anchor: str | None = None) -> Floats:
    """The native simulator's row. Only at an episode's start is it enough to go on from."""
    fields = np.zeros(rows.PHYSICS)
    fields[rows.TARGET :][:3] = env._target_pos
    fields[rows.OBJ_START :][:3] = env.obj_init_pos
    fields[rows.TCP_START :][:3] = env.init_tcp
    fields[rows.ANCHOR :][:3] = getattr(env, anchor) if anchor else 0.0
    fields[rows.PREVIOUS :] = env._prev_obs
    state = np.empty(mujoco.mj_stateSize(env.model, rows.STATE))
    mujoco.mj_getState(env.model, env.data, state, rows.STATE)
    return np.concatenate([fields, state, env.model.body_pos.ravel(), env.model.site_pos.ravel()])


def resume_from(env: StockEnv, row: Floats) -> None:
    """Take up what `Scene.rest_resized` did to the row that an episode starts from."""
    env.obj_init_pos = row[rows.OBJ_START :][:3].copy()
    env._prev_obs = row[rows.PREVIOUS : rows.PHYSICS].copy()
    env.data.qpos[:] = row[rows.QPOS :][: env.model.nq]


def start_episode(env: StockEnv, goal: Floats) -> Floats:
    """Reset ``env`` on a goal vector and return the first observation.

    A vector of one number is a seed, from which the reset draws.
    """
    env._last_rand_vec, env.wrist_angles = goal.copy(), np.zeros(ANGLES)
    env._freeze_rand_vec, env.seeded_rand_vec = goal.size > 1, True
    if goal.size == 1:
        env.np_random = np.random.default_rng(int(goal[0]))
    try:
        with checked_physics():
            return env.reset()[0]
    except PhysicsError as error:
        mujoco.mj_resetData(env.model, env.data)
        raise HandiworkError(failure(f"a reset of {Path(env.model_name).name}", error)) from None


def new_goal_sampler(task: str, model: Any, stream: np.random.RandomState) -> StockEnv:
    """An environment for `draw_goal` alone, which takes its numbers from ``stream``."""
    env = new_env(task, model=model)
    env._freeze_rand_vec = False
    env.seeded_rand_vec = True
    env.np_random = stream
    # Which draws a task rejects never depends on the physics, so the hand need not settle.
    # A proxy, so that no cycle keeps the model alive.
    env._reset_hand = partial(type(env)._reset_hand, weakref.proxy(env), steps=1)
    return env


def draw_goal(sampler: StockEnv) -> Floats:
    """The next goal vector, using up the stream exactly as the benchmark's builder does."""
    sampler.reset()
    return sampler._last_rand_vec


def goal_markers(env: StockEnv, target: Floats) -> dict[str, Floats]:
    """Where the sites that mark the goal belong. The scenes misplace some of them."""
    env._target_pos = target
    names = (env.model.site(index).name for index in range(env.model.nsite))
    markers = dict(env._target_site_config) | {"goal": target}
    return {name: markers[name] for name in names if name in markers}
