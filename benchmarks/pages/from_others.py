"""The tables of policies that learned from demonstrations, scripts or other tasks."""

import re
import statistics
from typing import Any

import numpy as np

from handiwork.evaluation.scores import percentages
from handiwork.sim.pool import Floats
from pages.cells import (
    percent,
    read,
    table,
)

COMPARED = {"hype": "HyPE", "hyper": "HyPER", "mm": "Moment matching", "filter": "FILTER"}
COMPARED_ON = "Hopper-v5", "Walker2d-v5", "Ant-v5"
_INVERSE_METHODS = *COMPARED, "fresh", "td3+bc", "bc"


def zoo() -> str:
    rows = []
    for name, file in (
        ("`zoo:mt10`", "zoo-mt10"),
        ("`zoo:mt10-camera`, with fast frames", "zoo-mt10-camera"),
        ("`zoo:mt50`", "zoo-mt50"),
        ("`zoo:mt50-camera`, with fast frames", "zoo-mt50-camera"),
        ("`zoo:mt50-scratch`", "zoo-mt50-scratch"),
        ("`expert`", "experts"),
    ):
        for score in read(file)["scores"]:
            worst = min(score["tasks"], key=score["tasks"].get)
            lowest = f"{worst}, {score['tasks'][worst]:.0%}" if score["tasks"][worst] < 1 else ""
            goals = f"{score['goal_seed']}" + " (trained on)" * score.get("goals_trained_on", False)
            rows.append((name, len(score["tasks"]), goals, percent(score), lowest))
    return table(("Policy", "Tasks", "Goal seed", "Success", "Worst task"), rows)


def beside_experts() -> str:
    def mean(file: str, task: str) -> float:
        return statistics.mean(score["tasks"][task] for score in read(file)["scores"])

    rates = {
        task: (mean("experts", task), mean("zoo-mt50", task))
        for task in read("experts")["scores"][0]["tasks"]
    }
    rows = [
        (task, *(f"{rate:.0%}" for rate in pair))
        for task, pair in sorted(rates.items(), key=lambda item: item[1])
        if min(pair) < 0.985
    ]
    return table(("Task", "Scripted expert", "`zoo:mt50`"), rows)


def teaching() -> str:
    record = read("teaching")
    rows = [
        (
            name,
            *(f"{rate:.0%}" for rate in stage["unseen_goals"]["tasks"].values()),
            percent(stage["unseen_goals"]),
        )
        for name, stage in record["stages"].items()
    ]
    return table(("Policy", *record["task"].split(","), "Mean"), rows)


def _return(score: dict[str, Any]) -> str:
    return "{mean_return:,.0f} ± {std_return:,.0f}".format(**score)


def walkers() -> str:
    rows = [
        (f"`zoo:{name}`", *map(_return, scores))
        for name in ("hopper", "walker2d", "ant", "humanoid")
        for scores in [read(f"zoo-{name}")["scores"]]
    ]
    return table(("Policy", "Return ± standard deviation", "With 1% random actions"), rows)


def inverse(*tasks: str) -> str:
    rows = []
    for task in tasks:
        record = read(f"inverse-{task}")
        expert = record["demonstrations"].get("expert")
        measure = "success_rate" if expert is None or expert["success_rate"] else "mean_return"
        form = "{:.0%}" if measure == "success_rate" else "{:,.0f}"
        if expert:
            rows.append((task, "the expert", "", form.format(expert[measure]), "", ""))
        for method in _INVERSE_METHODS:
            if not (runs := [run for run in record["runs"] if run["method"] == method]):
                continue
            scores = [run["score"][measure] for run in runs]
            mean = statistics.mean(scores) / (expert[measure] if measure == "mean_return" else 1)
            steps = "0" if method.endswith("bc") else f"{round(runs[0]['env_steps'], -3):,}"
            minutes = f"{max(run['seconds'] for run in runs) / 60:.1f}"
            shown = " / ".join(map(form.format, scores))
            rows.append((task, method, steps, shown, f"{mean:.0%}", minutes))
    return table(("Task", "Method", "Real steps", "By seed", "Mean", "Longest, minutes"), rows)


def inverse_curves(task: str, method: str) -> tuple[Floats, Floats]:
    """The steps of the evaluations, and each seed's returns there as fractions of the expert's."""
    record = read(f"inverse-{task}")
    curves = [np.array(run["curve"]).T for run in record["runs"] if run["method"] == method]
    steps = np.linspace(0, curves[0][0, -1], 9)[1:]  # checkpoints add evaluations in between
    returns = np.array([np.interp(steps, *curve) for curve in curves])
    return steps, returns / record["demonstrations"]["expert"]["mean_return"]


def inverse_steps() -> str:
    def first(task: str, method: str) -> str:
        steps, returns = inverse_curves(task, method)
        reached = steps[returns.mean(axis=0) >= 0.8]
        return f"{round(reached[0], -3):,.0f}" if len(reached) else "never"

    rows = [(task, *(first(task, m) for m in COMPARED)) for task in COMPARED_ON]
    return table(("Steps to 80% of the expert", *COMPARED.values()), rows)


def stabilisers() -> str:
    runs = [run for run in read("inverse-Hopper-v5")["runs"] if run["seed"] == 1]
    rows = [
        (
            "none" if run["method"] == "hype" else run["method"],
            _return(run["score"]),
            f"{run['seconds'] / 60:.1f}",
        )
        for run in sorted(runs, key=lambda run: run["method"] != "hype")
        if run["method"] == "hype" or run["method"] not in _INVERSE_METHODS
    ]
    return table(("Change from our defaults", "Return ± standard deviation", "Minutes"), rows)


def inverse_costs() -> str:
    rows: dict[str, list[str]] = {}
    for preset, each in read("inverse-costs")["presets"].items():
        cell = f"{each['hours']} for {each['env_steps']:,} steps"
        rows.setdefault(preset.split("_", 2)[2], []).append(cell)
    header = "Hours on one core, at least", "`model_free_X`", "`model_based_X`"
    return table(header, [(f"`{name}`", *cells) for name, cells in rows.items()])


def skills() -> str:
    record, studies = read("skills"), {}
    rows = [
        (f"{scene}, scripts in the reference order", "", percent(score), "")
        for scene, score in record["scripts"].items()
    ]
    for run in record["runs"]:
        studies.setdefault(run["study"], []).append(run["stages"])
    for study, runs in studies.items():
        if len(stages := runs[0]) > 1:
            rows.append((f"{study}: the clones in the reference order", *_staged([stages[:1]])))
        rows.append((study, *_staged(runs)))
    return table(("Policy", "Steps", "Success by seed", "Minutes"), rows)


def perturbed() -> str:
    rows = [
        (run["study"], percent(score), *(f"{score[kind]:.0%}" for kind in ("moved", "dropped")))
        for run in read("skills")["runs"]
        if (score := run.get("perturbed"))
    ]
    return table(("Policy", "Success", "Cube moved", "Cube dropped"), rows)


def _staged(runs: list[Any]) -> tuple[str, str, str]:
    return (
        f"{round(sum(stage['env_steps'] for stage in runs[0]), -3):,}",
        " / ".join(percent(stages[-1]["score"]) for stages in runs),
        " / ".join(f"{sum(s['seconds'] for s in stages) / 60:.1f}" for stages in runs),
    )


def meta() -> str:
    studies: dict[str, list[Any]] = {}
    for run in read("meta")["runs"]:
        studies.setdefault(run["study"], []).append(run)
    rows = [
        (
            *study.split(),
            f"{round(runs[0]['env_steps'], -3):,}",
            *(
                " / ".join(percent(run[side]) for run in runs if side in run)
                for side in ("training", "held_out")
            ),
            " / ".join(f"{run['seconds'] / 60:.1f}" for run in runs),
        )
        for study, runs in studies.items()
    ]
    header = "Suite", "Method", "Steps", "Training tasks", "Held out", "Minutes"
    return table(header, rows)


def adapting() -> str:
    counts = 0, 1, 2, 5, 10
    rows = [
        (
            run["study"],
            *(
                f"{curve['success_rate'][n]:.0%}, {curve['mean_length'][n]:.0f} steps"
                for n in counts
            ),
        )
        for run in read("meta")["runs"]
        if (curve := run.get("curve"))
    ]
    return table(("After this many episodes", *counts), rows)


def ml10() -> str:
    runs = [run for run in read("meta")["runs"] if run["study"].startswith("ML10")]
    rows = [
        (task + note, *(f"{100 * run[side]['tasks'][task]['success_rate']:.0f}" for run in runs))
        for side, note in (("training", ""), ("held_out", ", held out"))
        for task in runs[0][side]["tasks"]
    ]
    return table(
        ("Task", *(f"{run['study'].split()[1]}, seed {run['seed']}" for run in runs)), rows
    )


def search() -> str:
    rows = [
        (suite, record["goals"], *map(percent, record["scores"].values()))
        for suite in ("ML10", "ML45")
        for record in [read(f"search-{suite}")]
    ]
    return table(("Held out", "Goals a task", "No search", "The replay alone", "All of it"), rows)


def protocols() -> str:
    rows: dict[str, dict[str, str]] = {}
    for score in read("protocols")["scores"]:
        cell = "{} ({})".format(
            *percentages(score["tiers"]["mean"], score["tier_intervals"]["mean"])
        )
        name = re.sub(r"^[^,]+", r"`\g<0>`", score["model"])
        rows.setdefault(name, {})[f"`{score['protocol']}`"] = cell
    header = ("Policy", *next(iter(rows.values())))
    return table(header, [(name, *row.values()) for name, row in rows.items()])
