"""Time ``handiwork train`` with its defaults, and record the final policies' stock scores."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, provenance, save, stock_speed

import handiwork
from handiwork.evaluation.scores import Evaluation

UNSEEN_GOAL_SEED = 2024


def summary(evaluation: Evaluation) -> dict[str, Any]:
    tasks = {task: score["success_rate"] for task, score in evaluation["tasks"].items()}
    return {key: evaluation[key] for key in ("sim", "goal_seed", "success_rate")} | {"tasks": tasks}


def one_run(algorithm: str, task: str, seed: int) -> dict[str, Any]:
    arguments = ["train", algorithm, "--task", task, "--seed", str(seed)]
    speed = stock_speed()
    with tempfile.TemporaryDirectory() as run_dir:
        started = time.perf_counter()
        subprocess.run([*HANDIWORK, *arguments, "--run-dir", run_dir], check=True)
        seconds = time.perf_counter() - started
        result = json.loads(Path(run_dir, "result.json").read_text())
        unseen = handiwork.evaluate(run_dir, task, goal_seed=UNSEEN_GOAL_SEED)
    return {
        "command": " ".join(["handiwork", *arguments]),
        "seed": seed,
        "stock_steps_per_second": speed,
        "env_steps": result["env_steps"],
        "seconds": round(seconds, 1),
        "seconds_before_scoring": round(result["training_seconds"], 1),
        "training_goals": summary(result["score"]),
        "unseen_goals": summary(unseen),
    }


def main(task: str, seeds: tuple[int, ...] = (41, 42, 43), algorithm: str = "ppo") -> None:
    """Write results/ALGORITHM-TASK.json, again after each seed."""
    record = provenance() | {"algorithm": algorithm, "task": task, "demonstrations": False}
    handiwork.make(task).close()  # times are for warm caches
    runs = []
    for seed in seeds:
        runs.append(one_run(algorithm, task, seed))
        save(f"{algorithm}-{task}", record | {"runs": runs})


if __name__ == "__main__":
    tyro.cli(main)
