"""Time a few hundred steps of inverse RL's published settings, and scale that to a whole run."""

import json
import subprocess
import tempfile
from pathlib import Path

import tyro
from records import HANDIWORK, provenance, save, stock_speed

# Flags, the step from which to time, and the published budget. Model fits are cut short, and no
# discriminator round falls due, so a whole run takes longer.
_SHORT_FITS = "--fit-updates 50 --learning-starts 1125"
PRESETS = {
    "model_free_walker": ("hype --steps 5000", 2000, 1_000_000),
    "model_based_walker": (f"hyper --steps 1200 {_SHORT_FITS}", 1150, 150_000),
}


def main(demos: Path) -> None:
    """Write results/inverse-costs.json.

    Args:
        demos: At least 64,000 steps of Walker2d-v5, such as inverse.py records.
    """
    record, hours = provenance() | {"stock_steps_per_second": stock_speed()}, {}
    for preset, (flags, first, budget) in PRESETS.items():
        line = f"train {flags} --preset {preset} --threads 1 --log-every 10 --eval-every None"
        with tempfile.TemporaryDirectory() as run_dir:
            more = "--no-score", "--no-tensorboard", "--demos", demos, "--run-dir", run_dir
            subprocess.run([*HANDIWORK, *line.split(), *more], check=True)
            lines = Path(run_dir, "metrics.jsonl").read_text().splitlines()
        begin, *_, end = (row for row in map(json.loads, lines) if row["env_steps"] >= first)
        schedule = (end["seconds"] - begin["seconds"]) / (end["env_steps"] - begin["env_steps"])
        hours[preset] = {"env_steps": budget, "hours": round(schedule * budget / 3600, 1)}
    save("inverse-costs", record | {"presets": hours})


if __name__ == "__main__":
    tyro.cli(main)
