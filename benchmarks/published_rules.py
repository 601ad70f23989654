"""Train under the benchmark's published rules: our recipe, and the published baselines."""

import json
import subprocess
from pathlib import Path

import tyro
from records import HANDIWORK, provenance, save, stock_speed
from training import summary

_GARAGE = "sac --preset garage --eval-every None --checkpoint-every None --task"
STUDIES = {
    "MT10": "sac --task MT10",
    "MT50": "sac --task MT50",
    "MT-PPO": "ppo --preset metaworld --task MT10",
    "MT-TRPO": "trpo --preset metaworld --task MT10",
    "MT-SAC": "sac --preset metaworld --task MT10",
    "multi-head": "sac --preset multi-head --task MT10",
    "PCGrad": "sac --preset pcgrad --task MT10",
    "MOORE": "sac --preset moore --task MT10",
    "ours-with-PCGrad": "sac --pcgrad --batch-size 260 --task MT10",
    "ours-with-MOORE": "sac --experts 4 --hidden-sizes 128 128 --task MT10",
    **{f"garage-{task}": f"{_GARAGE} {task}" for task in ("reach", "door-open", "window-close")},
}


def main(study: str, seed: int, work: Path, minutes: float | None = None) -> None:
    """Write results/official-STUDY-SEED.json. A run that was stopped goes on.

    Args:
        study: MT10, MT50, or a baseline; see STUDIES.
        work: Where the runs go.
        minutes: A budget in place of the study's own steps.
    """
    line = f"train {STUDIES[study]} --protocol official --seed {seed}"
    line += f" --minutes {minutes:g}" if minutes else ""
    record = provenance() | {"study": study, "seed": seed, "run": f"handiwork {line}"}
    record["stock_steps_per_second"], folder = stock_speed(), work / f"{study}-{seed}"
    quiet = ["--run-dir", str(folder), "--resume", "--no-tensorboard"]
    subprocess.run([*HANDIWORK, *line.split(), *quiet], check=True)
    result = json.loads((folder / "result.json").read_text())
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    curve = [(one["env_steps"], one.get("charts/mean_success_rate")) for one in lines]
    record |= {
        "env_steps": result["env_steps"],
        "seconds": round(result["training_seconds"], 1),
        "training_goals": summary(result["score"]),
        "unseen_goals": summary(result["unseen"]),
        "success_in_training": {s: r and round(r, 3) for s, r in curve[:: len(curve) // 20 + 1]},
    }
    save(f"official-{study}-{seed}", record)


if __name__ == "__main__":
    tyro.cli(main)
