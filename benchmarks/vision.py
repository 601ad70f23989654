"""Train a policy from pixels, and score it under the lerobot protocol, with stock frames."""

import json
import subprocess
from pathlib import Path

import tyro
from records import HANDIWORK, provenance, save, stock_speed

_FILMED = "--format lerobot --protocol small.toml --frames fast --out demos"
_SMALL = """format_version = 1
goals = "fresh"
state_values = 4
[camera]
name = "corner4"
size = 160
"""
_PPO = "train ppo --camera lerobot --steps 1.5e5 --task"
_TAUGHT = (
    "train camera --task MT10 --camera lerobot --goal-seed 1 --frame-skip 5 --frames-per-step 4 "
    "--rollout-steps 10 --steps 3.5e5"
)
# The commands of each, of which the last trains. Demonstrations have the fresh goals from seed 42
# up, and the protocol those from 1000.
STUDIES = {
    "zoo": ("MT50", []),
    "bc": ("MT50", [f"demos --task MT50 {_FILMED}", "train bc --demos demos --task MT50"]),
    "MT10": ("MT10", [_TAUGHT]),
    **{task: (task, [f"{_PPO} {task}"]) for task in ("door-open", "button-press", "push")},
}


def main(study: str, work: Path, seed: int = 41) -> None:
    """Write results/vision-STUDY.json. Whatever was stopped goes on.

    Args:
        study: zoo for zoo:mt50-camera, bc, MT10, door-open, button-press or push.
        work: Where the runs go.
    """
    (task, lines), model = STUDIES[study], study if STUDIES[study][1] else "zoo:mt50-camera"
    record = provenance() | {"commands": [f"handiwork {line}" for line in lines]}
    work.mkdir(parents=True, exist_ok=True)

    def run(line: str) -> None:
        subprocess.run([*HANDIWORK, *line.split()], cwd=work, check=True)

    if len(lines) > 1 and not (work / "demos" / "meta").exists():
        (work / "small.toml").write_text(_SMALL)
        run(lines[0])
    if lines:
        record |= {"seed": seed, "stock_steps_per_second": stock_speed()}
        run(f"{lines[-1]} --seed {seed} --run-dir {model} --resume --no-score --no-tensorboard")
        result = json.loads((work / model / "result.json").read_text())
        record |= {"env_steps": result["env_steps"], "seconds": round(result["seconds"], 1)}
    for frames in "fast", "stock":
        folder = work / f"{study}-{frames}"
        flags = f"--frames {frames} --run-dir {folder.name} --no-tensorboard --json"
        line = f"eval --protocol lerobot --task {task} --model-path {model} {flags}"
        again = ["--resume"] * folder.exists()
        printed = subprocess.check_output([*HANDIWORK, *line.split(), *again], cwd=work)
        score = json.loads(printed)
        tasks = {name: own["success_rate"] for name, own in score["tasks"].items()}
        record[frames] = {"success_rate": score["success_rate"], "tasks": tasks}
        record[frames] |= {"tiers": score["tiers"]} if "tiers" in score else {}
        save(f"vision-{study}", record)


if __name__ == "__main__":
    tyro.cli(main)
