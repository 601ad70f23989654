"""Fast physics beside exact and stock, task by task: speed on one thread, and success.

``--choose`` prints instead the fewest substeps that keep each task's success, for choices.toml.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tyro
from records import provenance, save

import handiwork
from handiwork.evaluation.trials import steps
from handiwork.sim.metaworld.fast.plan import choices
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOALS, Suite, find_suite

MODELS = "expert", "zoo:mt50"
TOLERANCE = 0.05
ENVS, TURN = 16, 25


def success(model: str, task: Suite, physics: str) -> float:
    """Under the official protocol, but for the simulator."""
    pool = handiwork.make(task, OFFICIAL_GOALS, physics=physics, progress=False)
    obs, _ = pool.reset(options={"goals": np.arange(OFFICIAL_GOALS)})
    played = steps(handiwork.load(model).on(pool), pool, obs, np.ones(OFFICIAL_GOALS, bool), 0)
    return float(np.any([step.successes for step in played], axis=0).mean())


def speeds(task: Suite) -> dict[str, int]:
    """Over an episode of random actions. The three take turns, to meet the same machine."""
    make = partial(handiwork.make, task, threads=1, progress=False)
    pools = {"stock": make(1, sim="stock"), "exact": make(ENVS), "fast": make(ENVS, physics="fast")}
    stock = pools["stock"]
    actions = np.random.default_rng(0).uniform(-1, 1, (EPISODE_STEPS, ENVS, 4)).astype(np.float32)
    for pool in pools.values():
        pool.reset()
        pool.step(actions[0, : pool.num_envs])
    step: dict[str, Callable[[Any], Any]] = {name: pool.step for name, pool in pools.items()}
    step["stock"] = lambda each: stock._envs[0].env.step(each[0])  # with nothing of ours around it
    seconds = dict.fromkeys(pools, 0.0)
    for turn in np.array_split(actions[1:], EPISODE_STEPS // TURN):
        for name in pools:
            started = time.perf_counter()
            for each in turn:
                step[name](each)
            seconds[name] += time.perf_counter() - started
    return {n: round(pool.num_envs * (EPISODE_STEPS - 1) / seconds[n]) for n, pool in pools.items()}


def fewest_substeps(task: Suite) -> int | None:
    """One substep is not tried: at 12.5 ms, contacts have to be softer than the scenes' own."""
    exact = {model: success(model, task, "exact") for model in MODELS}
    for substeps in range(2, 6):
        choices()["substeps"][task.tasks[0]] = substeps
        if all(abs(success(model, task, "fast") - exact[model]) < TOLERANCE for model in MODELS):
            return substeps
    return None


def main(choose: bool = False) -> None:
    record, suite = provenance() | {"tasks": {}}, find_suite("MT50")
    for name in sorted(suite.tasks):
        task = suite.only(name)
        if choose:
            print(name, "=", fewest_substeps(task), flush=True)
            continue
        record["tasks"][name] = {
            "substeps": choices()["substeps"].get(name),
            "steps_per_second": speeds(task),
            "success": {m: {p: success(m, task, p) for p in ("exact", "fast")} for m in MODELS},
        }
    if not choose:
        save("physics", record)


if __name__ == "__main__":
    tyro.cli(main)
