"""Time the native simulator from one thread to all cores: MT10 under random actions."""

import time

import numpy as np
from records import provenance, save, stock_speed

import handiwork
from handiwork.sim.factory import usable_cores
from handiwork.sim.suites import EPISODE_STEPS


def speed(envs_per_task: int, threads: int) -> int:
    """Steps per second over one episode."""
    pool = handiwork.make("MT10", envs_per_task, threads=threads)
    actions = np.random.default_rng(0).uniform(-1, 1, (EPISODE_STEPS, pool.num_envs, 4))
    pool.reset()
    pool.step(actions[0])
    started = time.perf_counter()
    for action in actions:
        pool.step(action)
    seconds = time.perf_counter() - started
    pool.close()
    return round(EPISODE_STEPS * pool.num_envs / seconds)


def main() -> None:
    record, cores = provenance(), usable_cores()
    counts = sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)})
    speeds = {10 * envs: {n: speed(envs, n) for n in counts} for envs in (8, 32)}
    save("scaling", record | {"stock_steps_per_second": stock_speed(), "by_environments": speeds})
    print(speeds)


if __name__ == "__main__":
    main()
