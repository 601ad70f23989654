"""Train the meta-learners from scratch, and score each final policy once."""

import json
import shutil
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed

import handiwork
from handiwork.evaluation.adaptation import adapted_carry
from handiwork.evaluation.protocol import play, trial_for
from handiwork.evaluation.trials import Trial
from handiwork.policy.loading import ZOO

# Each study's seeds. "none" cannot adapt, and trains for as long as RL² took with seed 2.
STUDIES = {
    "ML1:reach rl2": (1, 2, 3),
    "ML1:reach maml": (1,),
    "ML1:reach pearl": (1,),
    "ML1:reach none": (1,),
    "ML1:push rl2": (1, 2, 3),
    "ML1:push rl2+search": (1, 2, 3),
    "ML1:push maml": (1,),
    "ML1:push pearl": (1,),
    "ML1:push none": (1,),
    "ML10 rl2": (1, 2),
    "ML10 rl2+search": (1, 2),
    "ML10 rl2+mirrors": (1, 2, 3),
    "ML10 maml": (1,),
    "ML10 pearl": (1,),
    "ML10 none": (1,),
    "ML45 rl2+search": (1,),
}
_ZOO_RUN = "ML10 rl2+search", 1
# Goals for each training task. The official number is kept for the study that has a target there.
_TRAINING_GOALS = {"ML10 rl2": 40, "ML10 rl2+search": 40, "ML45 rl2+search": 2}
_TRAINING_GOALS |= {"ML10 maml": 10, "ML10 pearl": 10}
_MIRRORS = "--mirror-chance 0.35 --random-shift 0.05 --steps 4.5e6"


def folder_of(study: str, seed: int, work: Path) -> Path:
    return work / f"{study.replace(':', '-').replace(' ', '-')}-{seed}"


def trained(study: str, seed: int, work: Path) -> dict[str, Any]:
    (task, method), folder, about = study.split(), folder_of(study, seed, work), provenance()
    if (note := folder / "trained.json").exists():
        return json.loads(note.read_text())
    shutil.rmtree(folder, ignore_errors=True)
    entry = {"study": study, "seed": seed, "stock_steps_per_second": stock_speed()}
    entry |= {"commit": about["commit"], "cores": about["hardware"]["cores"]}
    if method == "none":
        minutes = trained(f"{task} rl2", 2, work)["seconds"] / 60
        method = f"rl2 --memory none --minutes {minutes:.1f}"
    method = method.replace("+mirrors", f" {_MIRRORS}").replace("+", " --")
    line, started = f"train {method} --task {task} --seed {seed}", time.perf_counter()
    quiet = ["--run-dir", str(folder), "--no-score", "--no-tensorboard"]
    subprocess.run([*HANDIWORK, *line.split(), *quiet], check=True)
    entry |= {"command": f"handiwork {line}", "seconds": round(time.perf_counter() - started, 1)}
    entry["env_steps"] = json.loads((folder / "result.json").read_text())["env_steps"]
    note.write_text(json.dumps(entry))
    return entry


class Adapted(handiwork.MetaPolicy):
    """Agents that have had their adaptation episodes, by goal."""

    adaptation_steps, deterministic = 0, True

    def __init__(self, agents: list[handiwork.Agent]) -> None:
        self.agents = agents

    def begin_trial(self, seed: int = 0) -> handiwork.Agent:
        return self.agents[seed]


def adapted_natively(policy: Any, suite: str, split: str, goals: int) -> dict[str, Any]:
    """Only the scored episodes are on the stock simulator, which takes a third of the time."""
    trial, tasks = Trial.checked(suite, episodes=goals, split=split, curve=False), {}
    for task in trial.suite.tasks:
        with closing(trial.pool(task, side_by_side=True)) as pool:
            agents = adapted_carry(policy, trial, pool, np.arange(goals))
        stock = replace(trial.only(task), sim="stock")
        tasks |= play(Adapted(agents), stock).evaluation()["tasks"]
    rate = float(np.mean([score["success_rate"] for score in tasks.values()]))
    return {"success_rate": rate, "tasks": tasks, "sim": "stock", "adapted_on": "native"}


def scored(study: str, seed: int, work: Path) -> dict[str, Any]:
    entry, task = trained(study, seed, work), study.split()[0]
    policy, single = handiwork.load(folder_of(study, seed, work)), task.startswith("ML1:")
    in_full = single or (seed == 1 and study in ("ML10 rl2", "ML10 rl2+search"))
    if in_full:
        entry["held_out"] = handiwork.evaluate(policy, task, split="test", curve=False)
    else:
        entry["held_out"] = adapted_natively(policy, task, "test", trial_for(policy, task).episodes)
    if seed == 1 and policy.adaptation_steps and in_full:
        how = {"split": "test", "episodes": 40 if single else 10, "sim": "native"}
        entry["curve"] = handiwork.evaluate(policy, task, **how)["adaptation"]
    if not single:
        entry["training"] = adapted_natively(policy, task, "train", _TRAINING_GOALS.get(study, 5))
    if (study, seed) == _ZOO_RUN:
        card = {"commands": [entry["command"]], "scores": [entry["training"], entry["held_out"]]}
        replace(policy, card=card).save(ZOO / "ml10.safetensors")
    return entry


def main(
    work: Path,
    studies: tuple[str, ...] = tuple(STUDIES),
    seeds: tuple[int, ...] = (),
    score: bool = True,
) -> None:
    """Put each run that is finished in work into results/meta.json, and write the zoo's policy.

    Args:
        work: Where the runs go. Those that are finished there are not repeated.
        studies: Only these, so that two of this script can share the work.
        seeds: Only these, in place of each study's own.
        score: Without this, only train, and leave the held-out tasks untouched.
    """
    record = provenance() | {"command": "python benchmarks/meta.py --work DIR"}
    for study in studies:
        for seed in seeds or STUDIES[study]:
            trained(study, seed, work)
            if score and not (entry := folder_of(study, seed, work) / "entry.json").exists():
                entry.write_text(json.dumps(scored(study, seed, work)))
            runs = json.loads((RESULTS / "meta.json").read_text())["runs"]
            runs += [json.loads(path.read_text()) for path in work.glob("*/entry.json")]
            newest = {(run["study"], run["seed"]): run for run in runs}
            save("meta", record | {"runs": [newest[key] for key in sorted(newest)]})


if __name__ == "__main__":
    tyro.cli(main)
