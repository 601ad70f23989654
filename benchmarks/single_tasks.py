"""One PPO policy for each of the 50 tasks, by any means, from scratch."""

import json
import tempfile
from pathlib import Path
from typing import Any

import tyro
from records import RESULTS, provenance, save, stock_speed

import handiwork
from handiwork.sim.suites import ALL_TASKS

SETTINGS: dict[str, Any] = {"steps": 1_000_000, "until": 1.0, "eval_every": 20_000}
_EVALUATED = "charts/mean_evaluation_success_rate"


def one_run(task: str, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        config = handiwork.PPOConfig()
        handiwork.train(config, task, run_dir=folder, seed=seed, progress=False, **SETTINGS)
        result = json.loads(Path(folder, "result.json").read_text())
        lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    first = next((line for line in lines if line.get(_EVALUATED, 0) >= 0.9), None)
    return {
        "env_steps": result["env_steps"],
        "seconds": round(result["training_seconds"], 1),
        "to_90": first and {"env_steps": first["env_steps"], "seconds": round(first["seconds"], 1)},
        "training_goals": result["score"]["success_rate"],
        "unseen_goals": result["unseen"]["success_rate"],
    }


def main(seed: int = 41, resume: bool = False) -> None:
    """Write results/single-tasks.json, again after each task.

    Args:
        resume: Keep the tasks that the record has.
    """
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in SETTINGS.items())
    record = provenance() | {"each": f"handiwork train ppo --task TASK --seed {seed} {flags}"}
    record |= {"stock_steps_per_second": stock_speed(), "tasks": {}}
    commit = record["commit"]
    record = json.loads((RESULTS / "single-tasks.json").read_text()) if resume else record
    for task in ALL_TASKS:
        if task not in record["tasks"]:
            record["tasks"][task] = one_run(task, seed) | {"commit": commit}
            save("single-tasks", record)


if __name__ == "__main__":
    tyro.cli(main)
