"""Train in the UR5 scenes, and score the final policies on 100 layouts that no run trains on."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, provenance, save, stock_speed

import handiwork
from handiwork.policy.loading import ZOO

GOAL_SEED = 2024
_BOWL, _SALAD = "--task UR5-BowlRandCamEnv-v0", "--task UR5-SaladRandCamEnv-v0"
_SILENT = "--check-skills-silency"
# Each study's seeds, and its commands. MINUTES is as long as Bowl's HRLBC took.
STUDIES: dict[str, tuple[tuple[int, ...], list[str]]] = {
    "Bowl, state": ((1, 2, 3), ["master --task UR5-BowlEnv-v0"]),
    "SimplePour, state": ((1, 2, 3), ["master --task UR5-SimplePourEnv-v0"]),
    "Salad, state": ((1,), ["master --task UR5-SaladEnv-v0"]),
    "Bowl, vision": ((1,), [f"master {_BOWL}"]),
    "Salad, vision": ((1,), [f"master {_SALAD}"]),
    "Bowl, HRLBC": ((1,), [f"skills {_BOWL}", f"master {_BOWL} --checkpoint-path SKILLS"]),
    "Salad, HRLBC": (
        (1,),
        [f"skills {_SALAD}", f"master {_SALAD} --checkpoint-path SKILLS {_SILENT}"],
    ),
    "Bowl, flat PPO": ((1,), ["ppo --task UR5-BowlEnv-v0 --minutes MINUTES"]),
    "Bowl, flat cloning": ((1,), [f"skills {_BOWL} --architecture flat --minutes MINUTES"]),
}
# The first seed of these goes into the zoo.
ZOO_NAMES = {
    "Bowl, state": "bowl",
    "SimplePour, state": "pour",
    "Salad, state": "salad",
    "Bowl, HRLBC": "bowl-hrlbc",
}


def score(model: Any, task: str) -> dict[str, Any]:
    result = handiwork.evaluate(model, task, episodes=100, goal_seed=GOAL_SEED)
    return {key: result[key] for key in ("success_rate", "interval", "episodes", "goal_seed")}


def folder_of(study: str, seed: int, work: Path) -> Path:
    return work / f"{study.replace(',', '').replace(' ', '-')}-{seed}"


def one_run(study: str, seed: int, work: Path) -> dict[str, Any]:
    folder, stages = folder_of(study, seed, work), []
    folder.mkdir(parents=True, exist_ok=True)
    about = provenance()
    entry = {"study": study, "seed": seed, "stock_steps_per_second": stock_speed()}
    entry |= {"commit": about["commit"], "cores": about["hardware"]["cores"]}
    for line in STUDIES[study][1]:
        if "MINUTES" in line:
            theirs = json.loads((folder_of("Bowl, HRLBC", 1, work) / "entry.json").read_text())
            minutes = sum(stage["seconds"] for stage in theirs["stages"]) / 60
            line = line.replace("MINUTES", f"{minutes:.1f}")
        algorithm, _, task, *_ = line.split()
        line = f"train {line.replace('SKILLS', 'skills')} --seed {seed} --run-dir {algorithm}"
        if not (outcome := folder / algorithm / "result.json").exists():
            shutil.rmtree(outcome.parent, ignore_errors=True)
            quiet = ["--no-score", "--no-tensorboard"]
            subprocess.run([*HANDIWORK, *line.split(), *quiet], cwd=folder, check=True)
        result = json.loads(outcome.read_text())
        stage = {"command": f"handiwork {line}", "seconds": round(result["seconds"], 1)}
        stages.append(stage | {"env_steps": result["env_steps"]})
        stages[-1]["score"] = score(folder / algorithm, task)
    if seed == 1 and study in ZOO_NAMES:
        card = {"commands": [stage["command"] for stage in stages], "scores": [stages[-1]["score"]]}
        policy = replace(handiwork.load(folder / algorithm), card=card)
        policy.save(ZOO / f"{ZOO_NAMES[study]}.safetensors")
    return entry | {"stages": stages}


def main(work: Path, studies: tuple[str, ...] = ("scripts", *STUDIES)) -> None:
    """Write results/skills.json with every run that is finished in work, and the zoo's policies.

    Args:
        work: Where the runs go. Those that are finished there are not repeated.
        studies: Only these, so that two of this script can share the work.
    """
    record = provenance() | {"command": "python benchmarks/skills.py --work DIR"}
    work.mkdir(parents=True, exist_ok=True)
    scripts = work / "scripts.json"
    for study in studies:
        if study == "scripts":
            scenes = "Bowl", "SimplePour", "SimplePourNoDrops", "Salad", "SaladNoDrops"
            scripts.write_text(json.dumps({s: score("expert", f"UR5-{s}Env-v0") for s in scenes}))
        for seed in STUDIES[study][0] if study != "scripts" else ():
            if not (entry := folder_of(study, seed, work) / "entry.json").exists():
                entry.write_text(json.dumps(one_run(study, seed, work)))
        runs = [json.loads(path.read_text()) for path in sorted(work.glob("*/entry.json"))]
        scripted = json.loads(scripts.read_text()) if scripts.exists() else {}
        save("skills", record | {"scripts": scripted, "runs": runs})


if __name__ == "__main__":
    tyro.cli(main)
