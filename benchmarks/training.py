"""Time ``handiwork train`` with its defaults, and record the final policies' stock scores."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed

import handiwork
from handiwork.evaluation.scores import Evaluation
from handiwork.learn.collector import Collector
from handiwork.learn.devices import find_device
from handiwork.learn.networks import Mlp, dense_params
from handiwork.sim.actions import scale_actions

UNSEEN_GOAL_SEED = 2024


def summary(evaluation: Evaluation) -> dict[str, Any]:
    tasks = {task: score["success_rate"] for task, score in evaluation["tasks"].items()}
    return {key: evaluation[key] for key in ("sim", "goal_seed", "success_rate")} | {"tasks": tasks}


def returns(model: Any, task: str, tremble: float) -> dict[str, Any]:
    """On one task's unseen goals or starts, with that probability of a random action."""
    played = handiwork.evaluate(model, task, goal_seed=UNSEEN_GOAL_SEED, tremble=tremble, threads=1)
    keys = "sim", "goal_seed", "episodes", "success_rate", "mean_return", "std_return"
    return {key: played[key] for key in keys} | {"tremble": tremble}


def action_gap(run_dir: str, task: str, device: str) -> float:
    """The most that the actor in JAX on ``device`` and the stored policy on a CPU disagree."""
    policy, pool = handiwork.load(run_dir), handiwork.make(task, envs_per_task=4)
    steps = Collector(pool).collect(lambda obs, ids: policy.step(None, obs, ids)[1], 100)
    obs, task_ids = np.concatenate(steps.obs), np.concatenate(steps.task_ids)
    inputs = jax.device_put(policy.encoder(obs, task_ids), find_device(device))
    means = Mlp(policy.hidden_sizes, policy.action_size).apply(dense_params(policy.layers), inputs)
    theirs = scale_actions(np.array(means), policy.action_bounds, policy.squash)
    return float(np.abs(theirs - policy.step(None, obs, task_ids)[1]).max())


def one_run(
    algorithm: str, task: str, seed: int, device: str | None, flags: list[str], keep: Path | None
) -> dict[str, Any]:
    arguments = ["train", algorithm, "--task", task, "--seed", str(seed), *flags]
    arguments += ["--device", device] if device else []
    speed = stock_speed()
    with tempfile.TemporaryDirectory() as run_dir:
        started = time.perf_counter()
        subprocess.run([*HANDIWORK, *arguments, "--run-dir", run_dir], check=True)
        seconds = time.perf_counter() - started
        result = json.loads(Path(run_dir, "result.json").read_text())
        unseen = handiwork.evaluate(run_dir, task, goal_seed=UNSEEN_GOAL_SEED)
        gap = {"largest_action_gap": action_gap(run_dir, task, device)} if device else {}
        if keep:
            folder = keep / f"{algorithm}-{Path(task).stem}-seed{seed}"
            shutil.copytree(run_dir, folder, ignore=shutil.ignore_patterns("checkpoints"))
    return {
        "command": " ".join(["handiwork", *arguments]),
        "seed": seed,
        "stock_steps_per_second": speed,
        "env_steps": result["env_steps"],
        "seconds": round(seconds, 1),
        "seconds_before_scoring": round(result["training_seconds"], 1),
        "bookkeeping_seconds": round(result["bookkeeping_seconds"], 2),
        "training_goals": summary(result["score"]),
        "unseen_goals": summary(unseen),
    } | gap


def main(
    task: str,
    seeds: tuple[int, ...] = (41, 42, 43),
    algorithm: str = "ppo",
    device: str | None = None,
    flags: str = "",
    keep: Path | None = None,
    steps: str | None = None,
    add: bool = False,
) -> None:
    """Write results/[DEVICE-]ALGORITHM-TASK[-FLAGS].json, again after each seed.

    Args:
        flags: More for the command, as in --flags="--multi-head".
        keep: Copy the run folders into this one.
        steps: A budget in place of the default.
        add: Keep the record's runs. The new ones then name their own commit and hardware.
    """
    taught = algorithm == "dagger"
    record = provenance() | {"algorithm": algorithm, "task": task, "demonstrations": taught}
    record |= {"flags": flags} if flags else {}
    more = flags.split() + (["--steps", steps] if steps else [])
    name = "-".join([algorithm, *re.findall(r"\w+", f"{Path(task).stem} {flags}")])
    if device:
        record["hardware"]["accelerator"] = find_device(device).device_kind
        name = f"{find_device(device).platform}-{name}"
    handiwork.make(task).close()  # times are for warm caches
    own = {key: record[key] for key in ("commit", "hardware") if add}
    record = json.loads((RESULTS / f"{name}.json").read_text()) if add else record | {"runs": []}
    for seed in seeds:
        record["runs"].append(one_run(algorithm, task, seed, device, more, keep) | own)
        save(name, record)


if __name__ == "__main__":
    tyro.cli(main)
