"""MT10 under random actions, four ways. ``run(steps)`` returns the environment steps it took."""

import mujoco
import numba
import numpy as np
from numpy.typing import NDArray

import handiwork
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.scenes import load_scene
from handiwork.sim.metaworld.stock import new_env, start_episode
from handiwork.sim.suites import EPISODE_STEPS, SUITES

ENVS_PER_TASK = 8
mj_step, mj_forward = (
    numba.types.ExternalFunction(name, numba.types.void(numba.types.intp, numba.types.intp))
    for name in ("mj_step", "mj_forward")
)
_rng = np.random.default_rng(0)


def _actions(*shape: int) -> NDArray[np.float32]:
    return _rng.uniform(-1, 1, (*shape, 4)).astype(np.float32)


class Native:
    def __init__(self, threads: int) -> None:
        self._pool = handiwork.make("MT10", ENVS_PER_TASK, threads=threads)
        self._pool.reset()

    def run(self, steps: int) -> int:
        for actions in _actions(steps, self._pool.num_envs):
            self._pool.step(actions)
        return steps * self._pool.num_envs


class Stock:
    """The package's own environments, one per task, with no wrapper around them."""

    def __init__(self) -> None:
        goals = goal_vectors(handiwork.make("MT10", sim="stock").settings)
        self._envs = [new_env(task) for task in goals]
        for env, vectors in zip(self._envs, goals.values(), strict=True):
            start_episode(env, vectors[0])

    def run(self, steps: int) -> int:
        for env in self._envs:
            for action in _actions(steps):
                if env.step(action)[3]:
                    env.reset()
        return steps * len(self._envs)


class EnvPool:
    """EnvPool has a pool for each task; each gets all the threads, in turn."""

    def __init__(self, threads: int) -> None:
        import envpool

        names = [task.removesuffix("-v3").title().replace("-", "") for task in SUITES["MT10"]]
        settings = {
            "num_envs": ENVS_PER_TASK,
            "num_threads": threads,
            "partially_observable": False,
        }
        self._pools = [envpool.make_gymnasium(f"MetaWorld/{n}-v3", **settings) for n in names]
        for pool in self._pools:
            pool.reset()

    def run(self, steps: int) -> int:
        for pool in self._pools:
            for actions in _actions(steps, ENVS_PER_TASK):
                pool.step(actions)
        return steps * len(self._pools) * ENVS_PER_TASK


@numba.njit
def physics(
    model: int, data: int, mocap: NDArray, ctrl: NDArray, bounds: NDArray, actions: NDArray
) -> None:
    for action in actions:
        for axis in range(3):
            moved = mocap[axis] + 0.01 * action[axis]
            mocap[axis] = min(max(moved, bounds[0, axis]), bounds[1, axis])
        ctrl[0], ctrl[1] = action[3], -action[3]
        for _ in range(5):
            mj_step(model, data)
        mj_forward(model, data)


class BarePhysics:
    """The limit: MuJoCo's calls alone on the native simulator's models, an episode at a time.

    There is no observation or reward, and an environment takes all its steps in one go.
    """

    def __init__(self) -> None:
        goals = goal_vectors(handiwork.make("MT10", sim="stock").settings)
        scenes = [load_scene(task, vectors) for task, vectors in goals.items()]
        self._envs = [(s, mujoco.MjData(s.model)) for s in scenes for _ in range(ENVS_PER_TASK)]
        self._goals = np.zeros(len(self._envs), int)
        self._step = 0

    def run(self, steps: int) -> int:
        starting = self._step % EPISODE_STEPS == 0
        if starting:
            self._goals = _rng.integers(50, size=len(self._envs))
        for (scene, data), goal in zip(self._envs, self._goals, strict=True):
            model, row = scene.model, scene.start_rows[goal, rows.PHYSICS :]
            state, fixtures = np.split(row, [mujoco.mj_stateSize(model, rows.STATE)])
            model.body_pos[:] = fixtures.reshape(-1, 3)[: model.nbody]
            if starting:
                mujoco.mj_setState(model, data, state, rows.STATE)
            arrays = data.mocap_pos[0], data.ctrl, scene.mocap_bounds, _actions(steps)
            physics(model._address, data._address, *arrays)
        self._step += steps
        return steps * len(self._envs)
