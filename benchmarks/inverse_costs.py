"""Time a few hundred steps of inverse RL's published settings, and scale that to a whole run."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import tyro
from records import HANDIWORK, provenance, save, stock_speed

from handiwork.run.config_files import read_preset

# For each family: its command, and the step from which to time. Model fits and pretraining are
# cut short, and no discriminator round falls due, so a whole run takes longer.
_FAMILIES = {
    "model_free": ("hype --steps 1600", 500),
    "model_based": ("hyper --steps 1180 --fit-updates 10 --learning-starts 1125", 1145),
}
_NAMES = "hopper", "walker", "ant", "humanoid", "antmaze_play", "antmaze_diverse"
_QUIET = "--threads 1 --log-every 10 --eval-every None --no-score --no-tensorboard"


def cost(family: str, name: str) -> dict[str, Any]:
    (flags, first), preset = _FAMILIES[family], f"{family}_{name}"
    settings = read_preset(preset, flags.split()[0])
    if "maze" in name:
        flags += " --bc-init-steps 10" + " --pretrain-updates 10" * (family == "model_based")
    # A step costs the same whoever made the demonstrations, so random ones do.
    lines = (
        f"demos --task {settings['task']} --model-path random --episodes 8 --out demos",
        f"train {flags} --preset {preset} --demos demos --keep-failed --demo-steps None "
        f"--run-dir run {_QUIET}",
    )
    with tempfile.TemporaryDirectory() as work:
        for line in lines:
            subprocess.run([*HANDIWORK, *line.split()], cwd=work, check=True)
        logged = Path(work, "run", "metrics.jsonl").read_text().splitlines()
    begin, *_, end = (row for row in map(json.loads, logged) if row["env_steps"] >= first)
    pace = (end["seconds"] - begin["seconds"]) / (end["env_steps"] - begin["env_steps"])
    return {"env_steps": settings["steps"], "hours": round(pace * settings["steps"] / 3600, 1)}


def main() -> None:
    """Write results/inverse-costs.json."""
    record = provenance() | {"stock_steps_per_second": stock_speed()}
    presets = {f"{family}_{name}": cost(family, name) for family in _FAMILIES for name in _NAMES}
    save("inverse-costs", record | {"presets": presets})


if __name__ == "__main__":
    tyro.cli(main)
