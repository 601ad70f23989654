"""`make`, the way to get a pool."""

import os
from collections.abc import Sequence

from handiwork.errors import MAX_SEED, InputError, check_choice, check_integer
from handiwork.sim.pool import Pool, PoolSpec
from handiwork.sim.suites import (
    OFFICIAL_GOAL_SEED,
    OFFICIAL_GOALS,
    Suite,
    find_suite,
)

MAX_GOALS = 10_000
MAX_THREADS = 1024
GYMNASIUM_GOALS = 2**31  # each is a seed for `reset`
SIMULATORS = ("native", "stock")
# A native environment is a row of 3 kB; a stock one is a MuJoCo model of over 20 MB.
MAX_ENVS = {"native": 200_000, "stock": 1000, "gymnasium": 10_000}


def make(
    task: str | Sequence[str] | Suite,
    envs_per_task: int = 1,
    *,
    seed: int | None = 0,
    goal_seed: int = OFFICIAL_GOAL_SEED,
    num_goals: int = OFFICIAL_GOALS,
    split: str = "train",
    one_hot: bool = False,
    max_episode_steps: int | None = None,
    threads: int | None = None,
    sim: str = "native",
    reward_version: str = "v2",
    progress: bool = True,
) -> Pool:
    """Make a Gymnasium vector environment that is grouped by task.

    Args:
        task: A task, a list of tasks, a suite such as ``"MT10"``, ``"ML1:push-v3"``, or the id
            of a Gymnasium environment with box spaces.
        envs_per_task: Environments for each task.
        seed: Seeds the choice of each episode's goal; None seeds it from the system.
        goal_seed: The benchmark's seed, which decides what the goals are.
        num_goals: Goals per task. The first 50 are always the official ones.
        split: ``"test"`` gives an ML suite's held-out side.
        one_hot: Append the task's one-hot to each observation.
        max_episode_steps: Truncate episodes here. For Meta-World, at most at the official 500.
        threads: Cores for the native simulator or Gymnasium environments; by default all.
        sim: ``"native"``, or ``"stock"`` for the ``metaworld`` package itself.
        reward_version: ``"v1"`` gives the older rewards, with ``sim="stock"``.
        progress: Show progress on standard error while empty caches are filled.
    """
    suite = find_suite(task, split)
    sim = check_choice("sim", sim, SIMULATORS)
    num_goals = check_integer("num_goals", num_goals, 1, MAX_GOALS)
    if suite.gymnasium:
        sim, num_goals = "gymnasium", GYMNASIUM_GOALS
    steps = suite.episode_steps if max_episode_steps is None else max_episode_steps
    most_envs = MAX_ENVS[sim] // len(suite.tasks)
    spec = PoolSpec(
        suite=suite,
        sim=sim,
        envs_per_task=check_integer("envs_per_task", envs_per_task, 1, most_envs),
        goal_seed=check_integer("goal_seed", goal_seed, 0, MAX_SEED),
        num_goals=num_goals,
        max_episode_steps=check_integer("max_episode_steps", steps, 1, suite.longest_episode),
        reward_version=check_choice("reward_version", reward_version, ("v1", "v2")),
    )
    if seed is not None:
        seed = check_integer("seed", seed, 0, MAX_SEED)
    threads = check_integer(
        "threads", usable_cores() if threads is None else threads, 1, MAX_THREADS
    )

    # Each simulator's imports take a second or so, and only one is needed.
    if suite.gymnasium:
        from handiwork.sim.gymnasium.pool import GymnasiumPool

        return GymnasiumPool(spec, seed, one_hot, threads)
    if sim == "stock":
        from handiwork.sim.metaworld.stock_pool import StockPool

        return StockPool(spec, seed, one_hot)
    if spec.reward_version != "v2":
        raise InputError("the native simulator has the v2 rewards; for v1, set sim to stock")
    from handiwork.sim.metaworld.native_pool import NativePool

    return NativePool(spec, seed, one_hot, threads, progress)


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
