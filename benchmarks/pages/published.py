"""The tables of runs under the published rules, and of the 50 single tasks."""

import statistics
from typing import Any

from pages.cells import RESULTS, percent, read, table


def official_runs(*studies: str) -> list[Any]:
    records = [read(path.stem) for path in sorted(RESULTS.glob("official-*.json"))]
    return [record for study in studies for record in records if record["study"] == study]


def _runs(*studies: str) -> str:
    rows = [
        (
            *(run["study"], run["seed"], f"{run['env_steps']:,}", f"{run['seconds'] / 60:.0f}"),
            *(percent(run["training_goals"]), percent(run["unseen_goals"]), _worst(run)),
        )
        for run in official_runs(*studies)
    ]
    header = "Run", "Seed", "Steps", "Minutes", "Training goals", "Unseen goals"
    return table((*header, "Tasks under 90%"), rows)


def _worst(run: Any) -> str:
    tasks = run["training_goals"]["tasks"]
    low = [f"{task[:-3]} {rate:.0%}" for task, rate in tasks.items() if rate < 0.9]
    return ", ".join(low) if len(low) <= 3 else f"{len(low)} of {len(tasks)}"


def official() -> str:
    return _runs("MT10", "MT50")


def baselines() -> str:
    presets = "MT-PPO", "MT-TRPO", "MT-SAC", "multi-head", "PCGrad", "MOORE"
    garage = (f"garage-{task}" for task in ("reach", "door-open", "window-close"))
    return _runs(*presets, "ours-with-PCGrad", "ours-with-MOORE", *garage)


def single_means() -> tuple[float, ...]:
    tasks = read("single-tasks")["tasks"].values()
    return tuple(
        statistics.mean(t[key] for t in tasks) for key in ("training_goals", "unseen_goals")
    )


def single_tasks() -> str:
    tasks = read("single-tasks")["tasks"]
    rows = [
        (
            *(name, f"{own['training_goals']:.0%}", f"{own['unseen_goals']:.0%}"),
            *((f"{first['seconds']:.0f} s", f"{first['env_steps']:,}") if first else ("never", "")),
            f"{own['env_steps']:,}",
        )
        for name in sorted(tasks)
        for own, first in [(tasks[name], tasks[name]["to_90"])]
    ]
    rows.append(
        (f"**Mean of {len(tasks)}**", *(f"{mean:.1%}" for mean in single_means()), *[""] * 3)
    )
    header = "Task", "Training goals", "Unseen goals", "Time to 90%", "Steps to 90%", "Steps in all"
    return table(header, rows)
