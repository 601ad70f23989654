"""The tables of policies that see a camera's frames."""

from typing import Any

from handiwork.evaluation.scores import tier_intervals
from handiwork.evaluation.tiers import TIERS, tier_title
from pages.cells import percent, read, table, with_interval


def mean_of_tiers(score: Any) -> str:
    """With its 95% interval, for the protocol's ten episodes a task."""
    low, high = tier_intervals(score["tiers"], 10)["mean"]
    return f"{score['tiers']['mean']:.1%} ({low:.0%} to {high:.0%})"


def from_frames() -> str:
    taught, cloned = read("vision-zoo"), read("vision-bc")
    (teaching,) = read("zoo-mt50-camera")["runs"]
    rows = [
        (
            *(name, f"{seconds / 60:.0f}", frames),
            *(f"{record[frames]['tiers'][tier]:.1%}" for tier in TIERS),
            mean_of_tiers(record[frames]),
        )
        for name, record, seconds in (
            ("`zoo:mt50-camera`, taught", taught, teaching["seconds"]),
            ("`train bc`, from 50 demonstrations a task", cloned, cloned["seconds"]),
        )
        for frames in ("stock", "fast")
    ]
    return table(("Policy", "Minutes", "Frames", *map(tier_title, (*TIERS, "mean"))), rows)


def from_pixels() -> str:
    rows = [
        (
            f"`{own['commands'][-1].removeprefix('handiwork ')}`",
            f"{own['seconds'] / 60:.1f}",
            *(with_interval(own[kind], 10 * len(own[kind]["tasks"])) for kind in ("stock", "fast")),
        )
        for task in ("door-open", "button-press", "push", "MT10")
        for own in [read(f"vision-{task}")]
    ]
    return table(("Command", "Minutes", "Stock frames", "Fast frames"), rows)


def seeing() -> str:
    record, stock = read("zoo-mt10-camera"), read("seeing")
    fast, (run,) = record["scores"][1], record["runs"]
    rows = [(t, f"{rate:.0%}", f"{fast['tasks'][t]:.0%}") for t, rate in stock["tasks"].items()]
    mean = with_interval(stock, stock["episodes_per_task"] * len(stock["tasks"]))
    rows.append((f"All, after {run['seconds'] / 60:.0f} minutes of training", mean, percent(fast)))
    return table(("Task", "Over V2, stock frames, 10 goals", "Fast frames, 50 goals"), rows)
