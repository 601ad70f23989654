"""The costs of snapshots and rollouts, and how the example planner does."""

import pickle
import runpy
import tempfile
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from contestants import physics
from records import provenance, save

import handiwork
from handiwork.sim.metaworld import rows
from handiwork.sim.suites import ALL_TASKS, SUITES

PLANNER = Path(__file__).resolve().parents[1] / "examples" / "plan.py"
VARY = {"mass": (0.5, 2), "action_delay": (0, 3)}
rng = np.random.default_rng(0)


def timed(call: Any, *arguments: Any) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def snapshots() -> dict[str, Any]:
    """One environment of each task, on one thread."""
    pool = handiwork.make(ALL_TASKS, threads=1, vary=VARY)
    pool.reset()
    step = restore = 0.0
    for _ in range(100):
        step += timed(pool.step, pool.action_space.sample())
        restore += sum(timed(pool.restore, pool.snapshot(env), env) for env in range(50))
    with tempfile.TemporaryDirectory() as folder:
        for env in range(50):
            pool.snapshot(env).save(Path(folder, str(env)))
        largest = max(file.stat().st_size for file in Path(folder).iterdir())
    return {
        "largest_file_bytes": largest,
        "pickled_bytes_per_env": len(pickle.dumps(pool)) // 50,
        "microseconds": {"step": round(step / 5e-3, 1), "restore": round(restore / 5e-3, 1)},
    }


def rollouts() -> dict[str, int]:
    """Steps per second, for the same 64 sequences of 25 actions from the same moments."""
    seconds, steps = {"bare physics": 0.0, "1 thread": 0.0, "2 threads": 0.0}, 0
    for task in SUITES["MT10"]:
        one, two = (handiwork.make(task, threads=threads) for threads in (1, 2))
        scene = one._scenes[0]
        model, data = handiwork.make(task)._scenes[0].model, mujoco.MjData(scene.model)

        def bare(
            row: Any, plans: Any, model: Any = model, data: Any = data, scene: Any = scene
        ) -> None:
            state, fixtures = np.split(
                row[rows.PHYSICS :], [mujoco.mj_stateSize(model, rows.STATE)]
            )
            model.body_pos[:] = fixtures.reshape(-1, 3)[: model.nbody]
            for plan in plans:
                mujoco.mj_setState(model, data, state, rows.STATE)
                arrays = data.mocap_pos[0], data.ctrl, scene.mocap_bounds, plan
                physics(model._address, data._address, *arrays)

        one.reset()
        for turn in range(5):
            plans, moment = rng.uniform(-1, 1, (64, 25, 4)).astype("f4"), one.snapshot(0)
            times = [timed(bare, one.rows()[0], plans)]
            times += [timed(pool.rollout, plans, moment) for pool in (one, two)]
            for name, took in zip(seconds, times, strict=True):
                seconds[name] += took * bool(turn)  # the first warms up
            steps += 64 * 25 * bool(turn)
            for action in plans[0]:
                one.step(action[None])
    return {name: round(steps / took) for name, took in seconds.items()}


def planning(task: str) -> dict[str, Any]:
    solve, started = runpy.run_path(str(PLANNER))["solve"], time.perf_counter()
    steps = [solve(task, goal) for goal in range(10)]
    return {
        "steps_by_goal": steps,
        "seconds_per_episode": round((time.perf_counter() - started) / 10, 1),
    }


if __name__ == "__main__":
    record = provenance() | {"snapshots": snapshots(), "rollout_steps_per_second": rollouts()}
    save("branching", record | {"planner": {task: planning(task) for task in ("reach", "push")}})
