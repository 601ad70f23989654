"""Train in the UR5 scenes, and score the final policies on 100 layouts that no run trains on."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, RESULTS, provenance, save, stock_speed

import handiwork
from handiwork.policy.loading import ZOO
from handiwork.sim.seeding import reset_seed

GOAL_SEED = 2024
_BOWL, _SALAD = "--task UR5-BowlRandCamEnv-v0", "--task UR5-SaladRandCamEnv-v0"
_SILENT = "--check-skills-silency"
_PERTURBED = "UR5-BowlPerturbedRandCamEnv-v0"
_CLONES = "--checkpoint-path zoo:bowl-hrlbc"  # the clones of "Bowl, HRLBC"
_RESNET = f"skills {_BOWL} --backbone resnet18 --batch-size 32 --episodes 100 --minutes 3"
# Each study's seeds, and its commands.
STUDIES: dict[str, tuple[tuple[int, ...], list[str]]] = {
    "Bowl, state": ((1, 2, 3), ["master --task UR5-BowlEnv-v0"]),
    "SimplePour, state": ((1, 2, 3), ["master --task UR5-SimplePourEnv-v0"]),
    "SimplePourNoDrops, state": ((1, 2, 3), ["master --task UR5-SimplePourNoDropsEnv-v0"]),
    "Salad, state": ((1,), ["master --task UR5-SaladEnv-v0"]),
    "Bowl, vision": ((1,), [f"master {_BOWL}"]),
    "Salad, vision": ((1,), [f"master {_SALAD}"]),
    "Bowl, HRLBC": (
        (1,),
        [
            f"skills {_BOWL} --steps 7e5",
            f"master --task {_PERTURBED} --checkpoint-path skills --steps 6e5",
        ],
    ),
    "Salad, HRLBC": (
        (1,),
        [f"skills {_SALAD}", f"master {_SALAD} --checkpoint-path skills {_SILENT}"],
    ),
    "Bowl, flat PPO": ((1,), ["ppo --task UR5-BowlEnv-v0 --minutes 10.5"]),
    "Bowl, flat cloning": ((1,), [f"skills {_BOWL} --architecture flat --steps 7e5"]),
    "Bowl, HRLBC unperturbed": ((1,), [f"master {_BOWL} {_CLONES}"]),
    "Bowl, HRLBC with one timescale": ((1,), [f"master {_BOWL} {_CLONES} --timescale 50"]),
    "Bowl, clones": ((1,), [f"skills {_BOWL}"]),
    "Bowl, augmented clones": ((1,), [f"skills {_BOWL} --augmentation kinect2_learned"]),
    "Bowl, clones with dropout": ((1,), [f"skills {_BOWL} --augmentation dropout"]),
    "Bowl, ResNet with FiLM": ((1,), [_RESNET]),
    "Bowl, ResNet with heads": ((1,), [f"{_RESNET} --architecture skills"]),
}
_SCORED_PERTURBED = "Bowl, HRLBC", "Bowl, HRLBC unperturbed", "Bowl, flat cloning"
# The first seed of these goes into the zoo.
ZOO_NAMES = {
    "Bowl, state": "bowl",
    "SimplePour, state": "pour",
    "Salad, state": "salad",
    "Bowl, HRLBC": "bowl-hrlbc",
}


def score(model: Any, task: str, **how: Any) -> dict[str, Any]:
    result = handiwork.evaluate(model, task, **{"episodes": 100, "goal_seed": GOAL_SEED} | how)
    found = {key: result[key] for key in ("success_rate", "interval", "episodes", "goal_seed")}
    for odd, kind in enumerate(("moved", "dropped") * (task == _PERTURBED)):
        own = [e for e in result["per_episode"] if reset_seed(GOAL_SEED, e["goal"]) % 2 == odd]
        found[kind] = sum(episode["success"] for episode in own) / len(own)
    return found


def folder_of(study: str, seed: int, work: Path) -> Path:
    return work / f"{study.replace(',', '').replace(' ', '-')}-{seed}"


def one_run(study: str, seed: int, work: Path) -> dict[str, Any]:
    folder, stages = folder_of(study, seed, work), []
    folder.mkdir(parents=True, exist_ok=True)
    about = provenance()
    entry = {"study": study, "seed": seed, "stock_steps_per_second": stock_speed()}
    entry |= {"commit": about["commit"], "cores": about["hardware"]["cores"]}
    for line in STUDIES[study][1]:
        algorithm, _, task, *_ = line.split()
        line = f"train {line} --seed {seed} --run-dir {algorithm}"
        if not (outcome := folder / algorithm / "result.json").exists():
            shutil.rmtree(outcome.parent, ignore_errors=True)
            quiet = ["--no-score", "--no-tensorboard"]
            subprocess.run([*HANDIWORK, *line.split(), *quiet], cwd=folder, check=True)
        result = json.loads(outcome.read_text())
        stage = {"command": f"handiwork {line}", "seconds": round(result["seconds"], 1)}
        stages.append(stage | {"env_steps": result["env_steps"]})
        usual = task.replace("Perturbed", "")
        # A ResNet is slow to play, and its clones' reference order is over in 205 steps.
        brief = {"episodes": 10, "max_steps": 210} if "resnet18" in line else {}
        stages[-1]["score"] = score(folder / algorithm, usual, **brief)
    if study in _SCORED_PERTURBED:
        entry["perturbed"] = score(folder / algorithm, _PERTURBED)
    if seed == 1 and study in ZOO_NAMES:
        card = {"commands": [stage["command"] for stage in stages], "scores": [stages[-1]["score"]]}
        policy = replace(handiwork.load(folder / algorithm), card=card, task=usual)
        policy.save(ZOO / f"{ZOO_NAMES[study]}.safetensors")
    return entry | {"stages": stages}


def main(work: Path, studies: tuple[str, ...] = ("scripts", *STUDIES)) -> None:
    """Put each run that is finished in work into results/skills.json, and write the zoo's files.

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
        stored = json.loads((RESULTS / "skills.json").read_text())
        runs = stored["runs"] + [json.loads(path.read_text()) for path in work.glob("*/entry.json")]
        newest = {(run["study"], run["seed"]): run for run in runs}
        scripted = json.loads(scripts.read_text()) if scripts.exists() else stored["scripts"]
        save("skills", record | {"scripts": scripted, "runs": [newest[k] for k in sorted(newest)]})


if __name__ == "__main__":
    tyro.cli(main)
