"""Redraw the README's pictures."""

import subprocess
from pathlib import Path

import tyro
from records import HANDIWORK, RESULTS

from handiwork.report import curves
from handiwork.report.runs import find_groups

IMAGES = RESULTS.parent.parent / "docs" / "images"
TASKS = "assembly,basketball,drawer-open,hammer,bin-picking,soccer,stick-pull,window-open"


def main(runs: Path) -> None:
    """``runs`` is where `training.py --keep` put SAC's MT10 runs and DAgger's MT50 runs."""
    flags = f"--task {TASKS} --size 160 --steps-per-frame 3 --steps-after-success 6".split()
    subprocess.run([*HANDIWORK, "video", *flags, "--out", IMAGES / "zoo.gif"], check=True)
    folders = [*runs.glob("sac-MT10-*"), *runs.glob("dagger-MT50-*")]
    labels = "MT10, SAC from scratch", "MT50, DAgger from the experts"
    svg = curves.plot(find_groups(list(map(str, folders))), "seconds", curves.SUCCESS, labels)
    (IMAGES / "curves.svg").write_bytes(svg)


if __name__ == "__main__":
    tyro.cli(main)
