"""Train a zoo policy, score it on the stock simulator, and put it in the package with its card."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import tyro
from records import HANDIWORK, provenance, save
from training import UNSEEN_GOAL_SEED, returns, summary

import handiwork
from handiwork.policy.interface import Policy
from handiwork.policy.loading import ZOO
from handiwork.sim.suites import ALL_TASKS, OFFICIAL_GOAL_SEED

_PATH = {"PYTHONPATH": str(Path(__file__).resolve().parent)}  # for hurried.py
# The official goals stay unseen, so that a plain `handiwork eval` is a fair test.
_GOALS = "--task MT50 --goal-seed 1 --num-goals 250 --no-score"
_WALK = "--hidden-sizes 128 128 --gamma 0.99 --steps-per-update 4 --envs-per-task 8 --threads 1"
_HURRY = (
    "--hidden-sizes 128 128 --envs-per-task 8 --steps-per-update 3 --batch-size 128 --threads 1 "
    "--no-score"
)
# By run folder. The last one's final policy goes into the zoo.
RECIPES = {
    "mt10": {"sac-MT10-seed41": "train sac --task MT10 --seed 41"},
    "mt10-camera": {"seeing": "train camera --task MT10 --seed 41 --goal-seed 1 --no-score"},
    "mt50-camera": {
        "seeing-50": "train camera --task MT50 --goal-seed 1 --num-goals 200 --no-score --seed 41 "
        "--camera lerobot --second-camera corner --frame-skip 5 --teacher zoo:mt50 "
        "--model-path zoo:mt50 --steps 1e6 --rollout-steps 10 --frames-per-step 4 "
        "--album-size 100000 --buffer-size 300000 --teacher-share 0.1 --episode-steps 160"
    },
    "mt50-scratch": {"ppo-MT50-seed41": "train ppo --task MT50 --seed 41"},
    "mt50": {
        "taught": f"train dagger {_GOALS} --steps 1e6 --draws-per-step 24",
        "refined": f"train ppo {_GOALS} --preset refine --model-path taught --steps 7e6",
        "hardened": f"train ppo {_GOALS} --preset refine --model-path refined --steps 3e6 "
        "--retry-chance 0.85 --gamma 0.998 --learning-rate 4e-4 --critic-warmup 0.08",
    },
    "walker2d": {"walking": f"train sac --task Walker2d-v5 --steps 8e5 {_WALK}"},
    "ant": {
        "running": f"train sac --task hurried:HurriedAnt-v5 --steps 1e6 {_HURRY} --gamma 0.98 "
        "--n-step 2 --target-entropy -0.75",
        "steadied-ant": "train ppo --task Ant-v5 --model-path running.safetensors --steps 8e5 "
        "--tremble 0.01 --envs-per-task 16 --rollout-steps 256 --cloning-weight 0 "
        "--entropy-coefficient 0 --actor-rate-share 0.3 --threads 1 --no-score",
    },
    "humanoid": {
        "striding": f"train sac --task hurried:HurriedHumanoid-v5 --steps 9e5 {_HURRY} "
        "--tremble 0.01"
    },
    "hopper": {  # SAC alone hops fast, and falls
        "hopping": f"train sac --task Hopper-v5 --steps 6e5 {_WALK}",
        "steadied": "train ppo --task Hopper-v5 --model-path hopping --steps 6e5 --gamma 0.997 "
        "--tremble 0.02 --envs-per-task 8 --rollout-steps 512 --threads 1",
    },
}


def success_rates(policy: Policy, suite: str, own: Any, line: str) -> list[dict[str, Any]]:
    known = {own["goal_seed"]: own} if own and not policy.frames else {}
    how = {"frames": policy.frames, "progress": True}  # seeing.py scores with stock frames
    return [
        summary(known.get(seed) or handiwork.evaluate(policy, suite, goal_seed=seed, **how))
        | {"goals_trained_on": seed == OFFICIAL_GOAL_SEED and "--goal-seed" not in line}
        for seed in (OFFICIAL_GOAL_SEED, UNSEEN_GOAL_SEED)
    ]


def for_usual_task(policy: Any, task: str) -> Any:
    """A policy from hurried.py's form of a task, ignoring the values that it never saw."""
    encoder, ((kernel, bias), *others) = policy.encoder, policy.layers
    seen = len(encoder.mean)
    rest = gymnasium.make(task).observation_space.shape[0] - seen
    mean, std = np.pad(encoder.mean, (0, rest)), np.append(encoder.std, [1e9] * rest)
    first = np.insert(kernel, [seen] * rest, 0.0, axis=0), bias
    encoder = replace(encoder, mean=mean, std=std, count=0)
    return replace(policy, tasks=(task,), encoder=encoder, layers=[first, *others])


def main(name: str, work: Path) -> None:
    """Write the policy, and results/zoo-NAME.json.

    Args:
        name: One of the names in RECIPES.
        work: Where the runs go. Those that are finished there are not repeated.
    """
    record, commands, runs = provenance(), [], []
    work.mkdir(parents=True, exist_ok=True)
    for folder, line in RECIPES[name].items():
        commands.append(f"handiwork {line} --run-dir {folder}")
        if not (work / folder / "result.json").exists():
            flags = [*commands[-1].split()[1:], "--resume", "--no-tensorboard"]
            subprocess.run([*HANDIWORK, *flags], cwd=work, check=True, env=os.environ | _PATH)
        result = json.loads((work / folder / "result.json").read_text())
        runs.append({"command": commands[-1]} | {k: result[k] for k in ("env_steps", "seconds")})
        policy = handiwork.load(work / folder)
        if "hurried:" in line:
            policy = for_usual_task(policy, f"{name.title()}-v5")
            policy.save(work / f"{folder}.safetensors")
    if policy.tasks[0] in ALL_TASKS:
        scores = success_rates(policy, name.partition("-")[0], result["score"], line)
    else:
        scores = [returns(policy, policy.tasks[0], tremble) for tremble in (0.0, 0.01)]
    ZOO.mkdir(exist_ok=True)
    replace(policy, card={"commands": commands, "scores": scores}).save(ZOO / f"{name}.safetensors")
    save(f"zoo-{name}", record | {"taught": policy.taught, "runs": runs, "scores": scores})


if __name__ == "__main__":
    tyro.cli(main)
