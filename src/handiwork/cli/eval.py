"""``handiwork eval``."""

import json
from dataclasses import dataclass
from typing import Annotated

import tyro

from handiwork.cli.tables import print_scores
from handiwork.evaluation.protocol import evaluate
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS


@dataclass(frozen=True)
class Options:
    """Score a policy: deterministic actions, up to 500 steps, success at any step."""

    task: Annotated[str, tyro.conf.arg(metavar="TASKS")]
    """A task, a comma list of tasks, or a suite such as MT10."""
    model_path: Annotated[str, tyro.conf.arg(metavar="MODEL")] = "expert"
    """A policy file, a run folder, expert (the benchmark's scripts) or random."""
    episodes: int = OFFICIAL_GOALS
    """Episodes per task, dealt to its goals in turn."""
    sim: Annotated[str, tyro.conf.arg(metavar="{stock,native}")] = "stock"
    """The two give the same scores; native is faster."""
    goal_seed: int = OFFICIAL_GOAL_SEED
    """The benchmark's seed. One that was not trained on gives unseen goals."""
    num_goals: int = OFFICIAL_GOALS
    """Goals per task."""
    split: Annotated[str | None, tyro.conf.arg(metavar="{train,test}")] = None
    """The side of an ML suite, by default the held-out one."""
    json: bool = False
    """Print one JSON object in place of the table."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Options, args=arguments, prog="handiwork eval")
    evaluation = evaluate(
        options.model_path,
        options.task,
        episodes=options.episodes,
        sim=options.sim,
        goal_seed=options.goal_seed,
        num_goals=options.num_goals,
        split=options.split,
        progress=True,
    )
    if options.json:
        print(json.dumps({"model": options.model_path, **evaluation}))
    else:
        print(f"Model: {options.model_path}")
        print_scores(evaluation)
