"""The Panda, the turning wrist, and the example tasks."""

import json
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np
import tyro
from records import RESULTS, provenance, save
from training import one_run, summary

import handiwork

# The tasks of each PPO run, and its budget if that is not the default.
RUNS = {
    "examples/press_then_push.py": "1e6",
    "examples/unstack.py": "1e6",
    "examples/open_box.py": "1e6",
    "examples/turn_block.py@pose": "1e6",
    "examples/turn_block.py": "1e6",
    "MT10@panda": None,
}


def speeds() -> dict[str, Any]:
    """Steps a second on one thread, for an episode of MT10 at random. The arms take turns."""
    found, rng = {}, np.random.default_rng(0)
    for physics in "exact", "fast":
        arms = {"sawyer": "MT10", "pose": "MT10@pose", "panda": "MT10@panda"}
        pools = {n: handiwork.make(t, 8, threads=1, physics=physics) for n, t in arms.items()}
        seconds = dict.fromkeys(pools, 0.0)
        for pool in pools.values():
            pool.reset()
        for _ in range(20):
            for name, pool in pools.items():
                actions, started = rng.uniform(-1, 1, (25, 80, pool.sizes[1])), time.process_time()
                for action in actions:
                    pool.step(action)
                seconds[name] += time.process_time() - started
        found[physics] = {name: round(500 * 80 / own) for name, own in seconds.items()}
    return found


def taught(seed: int, keep: Path) -> dict[str, Any]:
    """The experts teach MT50 on the Panda, and PPO then fine-tunes that policy."""
    first = one_run("dagger", "MT50@panda", seed, None, [], keep)
    start = str(keep / f"dagger-MT50@panda-seed{seed}")
    second = one_run("ppo", "MT50@panda", seed, None, ["--model-path", start], keep)
    second["command"] = second["command"].replace(start, "RUN")
    return {"dagger": first, "dagger, then ppo": second}


def main(
    job: Literal["panda", "taught", "training"],
    /,
    tasks: tuple[str, ...] = tuple(RUNS),
    seeds: tuple[int, ...] = (41, 42),
    keep: Path = Path("runs"),
) -> None:
    """Write results/arms-JOB.json. Training keeps the record's other runs.

    Args:
        keep: For taught, where the run folders go.
    """
    record = provenance()
    if job == "panda":
        experts = summary(handiwork.evaluate("expert", "MT50", robot="panda"))
        save("arms-panda", record | {"experts": experts, "steps_per_second": speeds()})
        return
    if job == "taught":
        save("arms-taught", record | {"demonstrations": True, "stages": taught(seeds[0], keep)})
        return
    for seed, task in ((seed, task) for seed in seeds for task in tasks):
        flags = ["--steps", steps] if (steps := RUNS[task]) else []
        run = one_run("ppo", task, seed, None, flags, None) | {"task": task}
        file = RESULTS / "arms-training.json"
        runs = json.loads(file.read_text())["runs"] if file.exists() else []
        runs = [own for own in runs if (own["task"], own["seed"]) != (task, seed)]
        run["commit"] = record["commit"]
        save("arms-training", record | {"demonstrations": False, "runs": [*runs, run]})


if __name__ == "__main__":
    tyro.cli(main)
