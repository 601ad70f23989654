"""Train a zoo policy, score it on the stock simulator, and put it in the package with its card."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import tyro
from records import HANDIWORK, provenance, save
from training import UNSEEN_GOAL_SEED, summary

import handiwork
from handiwork.policy.loading import ZOO
from handiwork.sim.suites import OFFICIAL_GOAL_SEED

# The official goals stay unseen, so that a plain `handiwork eval` is a fair test.
_GOALS = "--task MT50 --goal-seed 1 --num-goals 250 --no-score"
# By run folder. The last one's final policy goes into the zoo.
RECIPES = {
    "mt10": {"sac-MT10-seed41": "train sac --task MT10 --seed 41"},
    "mt10-camera": {"seeing": "train camera --task MT10 --seed 41 --goal-seed 1 --no-score"},
    "mt50-scratch": {"ppo-MT50-seed41": "train ppo --task MT50 --seed 41"},
    "mt50": {
        "taught": f"train dagger {_GOALS} --steps 1e6 --draws-per-step 24",
        "refined": f"train ppo {_GOALS} --preset refine --model-path taught --steps 7e6",
        "hardened": f"train ppo {_GOALS} --preset refine --model-path refined --steps 3e6 "
        "--retry-chance 0.85 --gamma 0.998 --learning-rate 4e-4 --critic-warmup 0.08",
    },
}


def main(name: str, work: Path) -> None:
    """Write the policy, and results/zoo-NAME.json.

    Args:
        name: mt10, mt10-camera, mt50 or mt50-scratch.
        work: Where the runs go. Those that are finished there are not repeated.
    """
    record, commands, runs = provenance(), [], []
    work.mkdir(parents=True, exist_ok=True)
    for folder, line in RECIPES[name].items():
        commands.append(f"handiwork {line} --run-dir {folder}")
        if not (work / folder / "result.json").exists():
            flags = [*commands[-1].split()[1:], "--resume", "--no-tensorboard"]
            subprocess.run([*HANDIWORK, *flags], cwd=work, check=True)
        result = json.loads((work / folder / "result.json").read_text())
        runs.append({"command": commands[-1]} | {k: result[k] for k in ("env_steps", "seconds")})
    policy = handiwork.load(work / folder)
    known = {result["score"]["goal_seed"]: result["score"]} if result["score"] else {}
    suite = name.partition("-")[0]
    scores = [
        summary(known.get(seed) or handiwork.evaluate(policy, suite, goal_seed=seed, progress=True))
        | {"goals_trained_on": seed == OFFICIAL_GOAL_SEED and "--goal-seed" not in line}
        for seed in (OFFICIAL_GOAL_SEED, UNSEEN_GOAL_SEED)
    ]
    ZOO.mkdir(exist_ok=True)
    replace(policy, card={"commands": commands, "scores": scores}).save(ZOO / f"{name}.safetensors")
    save(f"zoo-{name}", record | {"taught": policy.taught, "runs": runs, "scores": scores})


if __name__ == "__main__":
    tyro.cli(main)
