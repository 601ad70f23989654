"""Learning from stored episodes: offline from mixed ones, and SAC from ten demonstrations.

Each run has one core, beside another on each further core (on Linux), so two cores are faster.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal

import numpy as np
import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed

import handiwork

OFFLINE_TASKS = ("push-v3", "pick-place-v3", "peg-insert-side-v3")
OFFLINE = {"iql": "iql", "td3bc": "td3bc", "bc": "bc --keep-failed", "bc on successes": "bc"}
ONLINE_TASKS = ("pick-place-v3", "stick-pull-v3")
UNTIL = "--until 0.9 --eval-every 5000"
MISTAKE = (0.15, -0.1, 0.0)  # metres between the goal and where the mistaken operator sees it


def mixed_episodes(task: str, folder: Path) -> list[handiwork.Demonstration]:
    """60 of the script, 100 of the script with a wrong goal, and 40 of random actions."""
    expert = handiwork.load("expert")

    def mistaken(batch: Any) -> Any:
        return expert.act(batch["state"] + np.append(np.zeros(36), MISTAKE), task)

    episodes = []
    for seed, (policy, count) in enumerate([(expert, 60), (mistaken, 100), ("random", 40)]):
        how = {"episodes": count, "noise": 0.2, "seed": seed, "max_steps": 150}
        episodes += handiwork.load_demos(handiwork.record(policy, task, folder / str(seed), **how))
    return episodes


def train_all(jobs: Sequence[dict[str, Any]], folder: Path) -> Iterator[dict[str, Any]]:
    cores: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def one(job: dict[str, Any]) -> dict[str, Any]:
        core, run_dir = cores.get(), Path(tempfile.mkdtemp(dir=folder))
        line = [*job["command"].split()[1:], "--no-tensorboard", "--run-dir", str(run_dir)]
        started = time.perf_counter()
        subprocess.run(["taskset", "-c", str(core), *HANDIWORK, *line], check=True, cwd=folder)
        seconds, result = (
            time.perf_counter() - started,
            json.loads((run_dir / "result.json").read_text()),
        )
        cores.put(core)
        scores = {name: result[name]["success_rate"] for name in ("score", "unseen")}
        return job | {"seconds": round(seconds, 1), "steps": result["env_steps"]} | scores

    with ThreadPoolExecutor(cores.qsize()) as threads:
        yield from threads.map(one, jobs)


def offline_jobs(folder: Path, seeds: Sequence[int], record: dict[str, Any]) -> list[Any]:
    for task in OFFLINE_TASKS:
        episodes = mixed_episodes(task, folder / f"parts-{task}")
        handiwork.save_demos(episodes, folder / task)
        record.setdefault("successes", {})[task] = sum(not episode.failed for episode in episodes)
    return [
        {"method": name, "task": task, "seed": seed}
        | {"command": f"handiwork train {OFFLINE[name]} --task {task} --demos {task} --seed {seed}"}
        for seed, task, name in product(seeds, OFFLINE_TASKS, OFFLINE)
        if not name.startswith("bc") or seed == seeds[0]
    ]


def online_jobs(folder: Path, seeds: Sequence[int], record: dict[str, Any]) -> list[Any]:
    for task in ONLINE_TASKS:
        handiwork.record("expert", task, folder / task, episodes=10)
    return [
        {"method": f"sac {flags.removesuffix(task)}".strip(), "task": task, "seed": seed}
        | {"command": f"handiwork train sac --task {task} --seed {seed} {UNTIL} {flags}".strip()}
        for seed, task in product(seeds, ONLINE_TASKS)
        for flags in (f"--demos {task}", *("", "--reward compressed") * (seed == seeds[0]))
    ]


def main(
    job: Literal["offline", "rlpd"], /, seeds: tuple[int, ...] = (41, 42, 43), resume: bool = False
) -> None:
    """Write results/JOB.json.

    Args:
        resume: Keep the runs that the record has, and make only the others.
    """
    record = provenance() | {"demonstrations": True, "stock_steps_per_second": stock_speed()}
    record["runs"] = json.loads((RESULTS / f"{job}.json").read_text())["runs"] if resume else []
    done = {run["command"] for run in record["runs"]}
    with tempfile.TemporaryDirectory() as name:
        jobs = (offline_jobs if job == "offline" else online_jobs)(Path(name), seeds, record)
        for run in train_all([one for one in jobs if one["command"] not in done], Path(name)):
            record["runs"].append(run)
            save(job, record)


if __name__ == "__main__":
    tyro.cli(main)
