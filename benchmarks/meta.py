"""Train the meta-learners from scratch, and score each final policy once."""

import json
import shutil
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, provenance, save, stock_speed

import handiwork
from handiwork.policy.loading import ZOO

# Each study's seeds. "none" cannot adapt, and trains for as long as RL² took with seed 1.
STUDIES = {
    "ML1:reach rl2": (1, 2, 3),
    "ML1:reach maml": (1,),
    "ML1:reach pearl": (1,),
    "ML1:reach none": (1,),
    "ML1:push rl2": (1, 2, 3),
    "ML1:push none": (1,),
    "ML10 rl2": (1, 2),
    "ML10 maml": (1,),
    "ML10 pearl": (1,),
    "ML10 none": (1,),
    "ML45 rl2": (1,),
}
# Goals for each training task. The official number is kept for the study that has a target there.
_TRAINING_GOALS = {"ML10 rl2": 40, "ML45 rl2": 3}


def folder_of(study: str, seed: int, work: Path) -> Path:
    return work / f"{study.replace(':', '-').replace(' ', '-')}-{seed}"


def one_run(study: str, seed: int, work: Path) -> dict[str, Any]:
    (task, method), folder, about = study.split(), folder_of(study, seed, work), provenance()
    shutil.rmtree(folder, ignore_errors=True)
    entry = {"study": study, "seed": seed, "stock_steps_per_second": stock_speed()}
    entry |= {"commit": about["commit"], "cores": about["hardware"]["cores"]}
    if method == "none":
        theirs = json.loads((folder_of(f"{task} rl2", 1, work) / "entry.json").read_text())
        method = f"rl2 --memory none --minutes {theirs['seconds'] / 60:.1f}"
    line, started = f"train {method} --task {task} --seed {seed}", time.perf_counter()
    quiet = ["--run-dir", str(folder), "--no-score", "--no-tensorboard"]
    subprocess.run([*HANDIWORK, *line.split(), *quiet], check=True)
    entry |= {"command": f"handiwork {line}", "seconds": round(time.perf_counter() - started, 1)}
    entry["env_steps"] = json.loads((folder / "result.json").read_text())["env_steps"]
    policy = handiwork.load(folder)
    entry["held_out"] = handiwork.evaluate(
        policy, task, split="test", curve=task.startswith("ML1:") or study == "ML10 rl2"
    )
    if not task.startswith("ML1:"):
        goals = _TRAINING_GOALS.get(study, 10)
        entry["training"] = handiwork.evaluate(
            policy, task, split="train", episodes=goals, curve=False
        )
    if (study, seed) == ("ML10 rl2", 1):
        card = {"commands": [entry["command"]], "scores": [entry["training"], entry["held_out"]]}
        replace(policy, card=card).save(ZOO / "ml10.safetensors")
    return entry


def main(
    work: Path, studies: tuple[str, ...] = tuple(STUDIES), seeds: tuple[int, ...] = ()
) -> None:
    """Write results/meta.json with every run that is finished in work, and the zoo's policy.

    Args:
        work: Where the runs go. Those that are finished there are not repeated.
        studies: Only these, so that two of this script can share the work.
        seeds: Only these of each study's own.
    """
    record = provenance() | {"command": "python benchmarks/meta.py --work DIR"}
    for study in studies:
        for seed in seeds or STUDIES[study]:
            if not (entry := folder_of(study, seed, work) / "entry.json").exists():
                entry.write_text(json.dumps(one_run(study, seed, work)))
            runs = [json.loads(path.read_text()) for path in sorted(work.glob("*/entry.json"))]
            save("meta", record | {"runs": runs})


if __name__ == "__main__":
    tyro.cli(main)
