"""Measure start-up times with empty and warm caches, and a pool's peak memory (on Linux)."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from records import HANDIWORK, provenance, save, stock_speed

# Peak memory of a whole process that makes a pool and steps it through an autoreset.
MEMORY = """
import re, sys, handiwork
pool = handiwork.make("MT50", int(sys.argv[1]), sim=sys.argv[2], max_episode_steps=50)
pool.reset()
for _ in range(60):
    pool.step(pool.action_space.sample())
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def seconds_to_first_update(task: str, cache: str) -> float:
    """From launching the command until it reports its first update, compilation included."""
    with tempfile.TemporaryDirectory() as run_dir:
        flags = ["--task", task, "--steps", "1", "--no-score", "--run-dir", run_dir]
        started = time.perf_counter()
        environment = os.environ | {"HANDIWORK_CACHE": cache}
        command = [*HANDIWORK, "train", "ppo", *flags]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as run:
            (reported,) = [time.perf_counter() for line in run.stderr if "steps/s" in line]
        return round(reported - started, 1)


def megabytes(envs_per_task: int, sim: str, cache: str) -> int:
    command = [sys.executable, "-c", MEMORY, str(envs_per_task), sim]
    kibibytes = subprocess.check_output(command, env=os.environ | {"HANDIWORK_CACHE": cache})
    return round(int(kibibytes) * 1024 / 1e6)


def main() -> None:
    record = provenance() | {"stock_steps_per_second": stock_speed()}
    starts = {}
    for task in ("push-v3", "MT10", "MT50"):
        with tempfile.TemporaryDirectory() as cache:
            cold = seconds_to_first_update(task, cache)
            warm = [seconds_to_first_update(task, cache) for _ in range(3)]
            starts[task] = {"empty": cold, "warm": statistics.median(warm), "warm_runs": warm}
    with tempfile.TemporaryDirectory() as cache:
        memory = {
            "native, 20 per task, empty cache": megabytes(20, "native", cache),
            "native, 20 per task": megabytes(20, "native", cache),
            "stock, 1 per task": megabytes(1, "stock", cache),
        }
    save("startup", record | {"seconds": starts, "mt50_megabytes": memory})
    print(starts, memory)


if __name__ == "__main__":
    main()
