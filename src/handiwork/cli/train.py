"""``handiwork train``."""

from dataclasses import asdict, dataclass, make_dataclass
from typing import Annotated, Any

import tyro

from handiwork.algos import ALGORITHMS
from handiwork.cli.tables import print_scores
from handiwork.errors import InputError, check_choice
from handiwork.run.training import train
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS


@dataclass(frozen=True)
class Options:
    """What to train on, and for how long."""

    task: Annotated[str, tyro.conf.arg(metavar="TASKS")]
    """A task, a comma list of tasks, or a suite such as MT10."""
    seed: int = 0
    """The same seed and --steps give the same run."""
    steps: float | None = None
    """Environment steps over all tasks, such as 2e6. With no budget, the algorithm picks one."""
    minutes: float | None = None
    """Wall-clock limit on training. Schedules then follow the clock."""
    run_dir: Annotated[str | None, tyro.conf.arg(metavar="DIR")] = None
    """A new or empty folder; by default a new one under runs/."""
    goal_seed: int = OFFICIAL_GOAL_SEED
    """The benchmark's seed, which decides what the goals are."""
    num_goals: int = OFFICIAL_GOALS
    """Training goals per task."""
    sim: Annotated[str, tyro.conf.arg(metavar="{native,stock}")] = "native"
    """The simulator to train on."""
    reward_version: Annotated[str, tyro.conf.arg(metavar="{v2,v1}")] = "v2"
    """The older v1 rewards need --sim stock."""
    threads: int | None = None
    """Threads of the native simulator; by default one for each core."""
    score: bool = True
    """Score the final policy on the stock simulator."""


def main(arguments: list[str]) -> None:
    names = ", ".join(ALGORITHMS)
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"usage: handiwork train ALGO --task TASKS [OPTIONS]\n\nALGO is one of: {names}")
        print("`handiwork train ALGO --help` lists the options.")
        return
    if not arguments or arguments[0].startswith("-"):
        raise InputError(f"name an algorithm first ({names}): handiwork train ppo --task MT10")
    name = check_choice("the algorithm", arguments[0], tuple(ALGORITHMS))
    groups: Any = make_dataclass("Train", [("run", Options), (name, ALGORITHMS[name])])
    parsed = tyro.cli(
        groups,
        args=arguments[1:],
        prog=f"handiwork train {name}",
        description="Train a policy from scratch, then score it on the stock simulator.",
        config=(tyro.conf.OmitArgPrefixes,),
    )
    run = train(getattr(parsed, name), **asdict(parsed.run))
    if run.score is not None:
        print_scores(run.score)
    print(f"{run.env_steps:,} steps, {run.seconds:.0f} s in all. Saved in {run.run_dir}")
