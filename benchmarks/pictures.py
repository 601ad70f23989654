"""Redraw the pictures in the README and the docs."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from matplotlib import colormaps
from pages.cells import read
from pages.from_others import COMPARED, COMPARED_ON, inverse_curves
from PIL import Image
from records import HANDIWORK, RESULTS

import handiwork
from handiwork.reports import curves
from handiwork.reports.runs import find_groups

ROOT = RESULTS.parent.parent
IMAGES = ROOT / "docs" / "images"
TASKS = "assembly,basketball,drawer-open,hammer,bin-picking,soccer,stick-pull,window-open"


def film(name: str, *flags: object) -> None:
    brief = ["--steps-per-frame", "3", "--steps-after-success", "6", "--out", IMAGES / name]
    subprocess.run([*HANDIWORK, "video", *flags, *brief], check=True)


def zoo(runs: Path) -> None:
    film("zoo.gif", "--task", TASKS, "--size", "160")


def stack(runs: Path) -> None:
    task, model = ROOT / "examples" / "stack.py", runs / "ppo-stack-seed41"
    film("stack.gif", "--task", task, "--model-path", model, "--size", "240")


def ur5(runs: Path) -> None:
    for name in "bowl-hrlbc", "pour", "salad":
        film(f"{name}.gif", "--model-path", f"zoo:{name}", "--size", "240")


def mt50(runs: Path) -> None:
    groups = find_groups([str(folder) for folder in runs.glob("ppo-MT50-*")])
    svg = curves.plot(groups, "seconds", curves.SUCCESS, ["MT50, PPO from scratch"])
    (IMAGES / "curves.svg").write_bytes(svg)


def cameras(runs: Path) -> None:
    pool = handiwork.make("drawer-open")
    pool.reset()
    camera = handiwork.Camera("corner", 200, "rgb,depth,segmentation", samples=2, shadows=True)
    rgb, depth, labels = (frames[0] for frames in pool.frames(camera).values())
    stock = pool.frames(replace(camera, mode="stock", channels="rgb"))["rgb"][0]
    shown = colormaps["gray_r"](depth / 2.5, bytes=True), colormaps["Set2"](labels, bytes=True)
    strip = np.hstack([rgb, stock, *(image[..., :3] for image in shown)])
    Image.fromarray(strip).save(IMAGES / "cameras.png", optimize=True)


def inverse(runs: Path) -> None:
    for task, axes in zip(COMPARED_ON, curves.new_panels(COMPARED_ON), strict=True):
        for number, (method, label) in enumerate(COMPARED.items()):
            steps, returns = inverse_curves(task, method)
            band = curves.Band(steps, returns.mean(0), returns.min(0), returns.max(0))
            curves.draw(axes, band, number, label)
        record = read(f"inverse-{task}")
        cloned = next(run["score"] for run in record["runs"] if run["method"] == "bc")
        level = cloned["mean_return"] / record["demonstrations"]["expert"]["mean_return"]
        axes.axhline(level, c="grey", ls="dashed", label="Cloning")
        curves.name_axes(axes, "env_steps", curves.RETURN, "Return ÷ the expert's")
        axes.set_ylim(0.0, 1.25)
    curves.legend(axes)
    (IMAGES / "inverse.svg").write_bytes(curves.save(axes, "svg"))


PICTURES = {draw.__name__: draw for draw in (zoo, stack, ur5, mt50, cameras, inverse)}


def main(runs: Path, only: tuple[str, ...] = tuple(PICTURES)) -> None:
    """``runs`` is where `training.py --keep` put PPO's runs on MT50 and on the stacking example."""
    for name in only:
        PICTURES[name](runs)


if __name__ == "__main__":
    tyro.cli(main)
