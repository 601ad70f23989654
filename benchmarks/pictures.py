"""Redraw the README's pictures."""

import subprocess
from pathlib import Path

import tyro
from records import HANDIWORK, RESULTS

from handiwork.report import curves
from handiwork.report.runs import find_groups

IMAGES = RESULTS.parent.parent / "docs" / "images"
TASKS = "assembly,basketball,drawer-open,hammer,bin-picking,soccer,stick-pull,window-open"


def main(runs: Path, gif: bool = True) -> None:
    """``runs`` is where `training.py --keep` put PPO's MT50 runs."""
    flags = f"--task {TASKS} --size 160 --steps-per-frame 3 --steps-after-success 6".split()
    if gif:
        subprocess.run([*HANDIWORK, "video", *flags, "--out", IMAGES / "zoo.gif"], check=True)
    groups = find_groups([str(folder) for folder in runs.glob("ppo-MT50-*")])
    svg = curves.plot(groups, "seconds", curves.SUCCESS, ["MT50, PPO from scratch"])
    (IMAGES / "curves.svg").write_bytes(svg)


if __name__ == "__main__":
    tyro.cli(main)
