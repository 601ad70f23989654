"""Time a sweep on one worker and on two, and PPO's iterations with rollouts on Dask workers."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from distributed import LocalCluster
from records import HANDIWORK, provenance, save

import handiwork
from handiwork import cluster
from handiwork.algos.ppo import learner as ppo
from handiwork.learn.collector import Collector, one_blas_thread
from handiwork.sim.suites import find_suite

SWEEP = "sweep ppo --task drawer-close --seeds 1 2 3 4 --grid gamma=0.96,0.98 --steps 4e4"
ROUNDS = 4


def sweep_seconds(workers: int, line: str = SWEEP) -> dict[str, float]:
    """The whole command's, and the mean of its runs'."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [*line.split(), "--workers", str(workers), "--run-dir", folder]
        started = time.perf_counter()
        subprocess.run([*HANDIWORK, *flags], check=True)
        whole = time.perf_counter() - started
        runs = [
            json.loads(file.read_text())["seconds"] for file in Path(folder).glob("*/result.json")
        ]
    return {"whole": round(whole, 1), "run": round(statistics.mean(runs), 1)}


def round_costs(task: str, joined: cluster.Cluster) -> dict[str, Any]:
    """Milliseconds in one run, whose rollouts take turns between two threads and two workers."""
    suite = find_suite(task)
    config = handiwork.PPOConfig().resolved(suite)
    pool = handiwork.make(suite, config.envs_per_task, max_episode_steps=config.episode_steps)
    collector, gather, explore = Collector(pool), joined.gather, ppo.PPO._explore
    learner: Any = config.learner(collector, 0, None)
    seen: dict[str, list[float]] = {"here": [], "workers": [], "rounds": [], "bytes": []}

    def timed(repeat: int) -> Any:
        started = time.perf_counter()
        rollout = explore(learner, repeat)
        seen["workers" if collector.cluster else "here"].append(time.perf_counter() - started)
        return rollout

    def weighed(function: Any, jobs: Any) -> list[bytes]:
        replies = gather(function, jobs)
        sent = sum(len(arguments[-1]) for _, arguments in jobs)
        seen["bytes"].append(sent + sum(map(len, replies)))
        return replies

    learner._explore, joined.gather = timed, weighed
    with one_blas_thread():
        for turn in range(2 * (1 + ROUNDS)):
            collector.cluster, started = joined if turn % 2 else None, time.perf_counter()
            learner.iterate(0.0)
            if not collector.cluster:
                seen["rounds"].append(time.perf_counter() - started)
    joined.gather = gather
    means = {name: sum(values[1:]) / ROUNDS for name, values in seen.items()}  # the first warms up
    return {
        "env_steps": config.decisions * config.repeat * pool.num_envs,
        "rollout_here": round(1000 * means["here"]),
        "rollout_on_workers": round(1000 * means["workers"]),
        "update": round(1000 * (means["rounds"] - means["here"])),
        "megabytes": round(means["bytes"] / 1e6, 1),
    }


def main() -> None:
    record = provenance("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as started,
        cluster.joined(started.scheduler_address) as joined,
    ):
        rounds = {task: round_costs(task, joined) for task in ("push-v3", "MT10", "MT50")}
    warming = "sweep ppo --task drawer-close --seeds 1 --grid gamma=0.96,0.98 --steps 1 --no-score"
    sweep_seconds(2, warming)  # fills the caches
    seconds = {workers: sweep_seconds(workers) for workers in (1, 2)}
    sweep = {"command": f"handiwork {SWEEP}", "seconds_by_workers": seconds}
    save("clusters", record | {"round_milliseconds": rounds, "sweep": sweep})
    print(rounds, seconds)


if __name__ == "__main__":
    main()
