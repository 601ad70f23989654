"""Imitate the tasks that are hardest to copy, fine-tune with reward, and score each stage."""

import subprocess
import tempfile
from pathlib import Path

import tyro
from records import HANDIWORK, provenance, save
from training import UNSEEN_GOAL_SEED, summary

import handiwork

TASKS = "soccer-v3,stick-pull-v3,disassemble-v3,sweep-into-v3"
STAGES = {
    "bc": "train bc --demos demos",
    "dagger": "train dagger",
    "dagger, then ppo": "train ppo --model-path dagger --steps 4e5",
    "dagger, then sac": "train sac --model-path dagger --steps 3e5",
}


def main(seed: int = 41) -> None:
    record = provenance() | {"task": TASKS, "seed": seed, "demonstrations": True}
    shared = f"--task {TASKS} --seed {seed} --num-goals 200"

    def score(model: str | Path) -> object:
        return summary(handiwork.evaluate(model, TASKS, goal_seed=UNSEEN_GOAL_SEED))

    with tempfile.TemporaryDirectory() as folder:
        demos = f"demos {shared} --episodes 200 --noise 0.3 --out demos"
        subprocess.run([*HANDIWORK, *demos.split()], cwd=folder, check=True)
        stages = {"scripted experts": {"unseen_goals": score("expert")}}
        for name, line in STAGES.items():
            flags = f"{line} {shared} --no-score".split()
            subprocess.run([*HANDIWORK, *flags, "--run-dir", name], cwd=folder, check=True)
            stages[name] = {
                "command": " ".join(["handiwork", *flags]),
                "unseen_goals": score(Path(folder, name)),
            }
            save("teaching", record | {"demos": f"handiwork {demos}", "stages": stages})


if __name__ == "__main__":
    tyro.cli(main)
