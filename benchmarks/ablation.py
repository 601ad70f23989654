"""Train PPO without one part of its recipe at a time, for a budget too short to hide the loss."""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, provenance, save
from training import summary

from handiwork.sim.factory import usable_cores

BASE = "train ppo --task pick-place,push-back,pick-out-of-hole,stick-push --steps 4e5"
VARIANTS = {
    "The recipe": "",
    "No resets to archived states": "--foothold-chance 0",
    "The task's own reward": "--reward dense",
    "The raw observation": "--inputs raw",
    "No action repeat": "--action-repeat 1",
    "No extra weight on large advantages, and no bounds loss": "--optimism 0 --bounds-penalty 0",
}


def one_run(flags: str, seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as run_dir:
        line = f"{BASE} {flags} --seed {seed} --threads 1 --no-tensorboard --run-dir".split()
        subprocess.run([*HANDIWORK, *line, run_dir], check=True)
        result = json.loads(Path(run_dir, "result.json").read_text())
    figures = {name: round(result[name]) for name in ("env_steps", "training_seconds")}
    return {"seed": seed, **figures, "training_goals": summary(result["score"])}


def main(seeds: tuple[int, ...] = (41, 42)) -> None:
    variants: dict[str, Any] = {name: {"flags": f, "runs": []} for name, f in VARIANTS.items()}
    record = provenance() | {"base": f"handiwork {BASE}", "variants": variants}
    jobs = [(name, seed) for seed in seeds for name in VARIANTS]
    with ThreadPoolExecutor(usable_cores()) as threads:
        runs = threads.map(lambda job: one_run(VARIANTS[job[0]], job[1]), jobs)
        for (name, _), run in zip(jobs, runs, strict=True):
            variants[name]["runs"].append(run)
            save("ablation", record)


if __name__ == "__main__":
    tyro.cli(main)
