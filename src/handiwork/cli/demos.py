"""``handiwork demos``."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Annotated

import tyro

from handiwork.cli.flags import parse
from handiwork.demos import sources
from handiwork.demos.episodes import Demonstration
from handiwork.errors import MAX_SEED, InputError
from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS, Recorder
from handiwork.evaluation.trials import MAX_EPISODES, Trial
from handiwork.policy.loading import load
from handiwork.progress import Progress
from handiwork.settings import Between, Settings, Whole
from handiwork.sim.factory import MAX_GOALS, make
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOAL_SEED, OFFICIAL_GOALS


@dataclass(frozen=True)
class Options(Settings):
    """Record a policy's episodes: handiwork demos --task push --out demos/push"""

    out: Annotated[str, tyro.conf.arg(metavar="DIR")]
    """A new or empty folder."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """A task, a comma list, a suite or a Gymnasium id."""
    model_path: Annotated[str, tyro.conf.arg(metavar="MODEL")] = "expert"
    """A policy file, a run or checkpoint folder, zoo:NAME, expert or random."""
    episodes: Annotated[int, Whole(1, MAX_EPISODES)] = OFFICIAL_GOALS
    """Episodes per task, dealt to its goals in turn."""
    noise: Annotated[float, Between(0.0, 10.0)] = 0.0
    """Deviation of Gaussian noise on the actions, whose range is ±1."""
    seed: Annotated[int, Whole(0, MAX_SEED)] = 0
    """Seeds that noise."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = STEPS_AFTER_SUCCESS
    """End an episode this long after its first success. None records all of it."""
    max_steps: Annotated[int | None, Whole(1, 10**9)] = None
    """Cut episodes off here, instead of at the official limit."""
    whole: bool = False
    """Leave out the episodes that the environment ended early, as when a walker falls."""
    goal_seed: Annotated[int, Whole(0, MAX_SEED)] = OFFICIAL_GOAL_SEED
    """The benchmark's seed, which decides what the goals are."""
    num_goals: Annotated[int, Whole(1, MAX_GOALS)] = OFFICIAL_GOALS
    """Goals per task."""
    format: Annotated[str, tyro.conf.arg(metavar="{handiwork,minari}")] = "handiwork"
    """Only our own format keeps the simulator's rows."""
    convert: Annotated[str | None, tyro.conf.arg(metavar="SOURCE")] = None
    """Record nothing, and copy these demonstrations: a folder, minari:ID or an .npz file."""


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "demos")
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        total = None
        if options.convert is not None:
            pool = stack.enter_context(closing(make(options.task))) if options.task else None
            episodes, source = sources.read(options.convert, pool), {"converted": options.convert}
        else:
            recorder = _recorder(options)
            episodes, total = recorder.all(), options.episodes * len(recorder.trial.suite.tasks)
            source = asdict(options) | {"task": recorder.trial.suite.name}
            source = {"model": source.pop("model_path")} | source
            del source["out"], source["format"], source["convert"]
        if options.whole:
            episodes = _whole(episodes)
        sources.write(options.out, options.format, _counted(episodes, total, counts), source)
    print(
        f"{counts['episodes']:,} episodes ({counts['failed']:,} marked as failed), "
        f"{counts['steps']:,} steps. Saved in {options.out}"
    )


def _recorder(options: Options) -> Recorder:
    if options.task is None:
        raise InputError("say what to record, as in --task push-v3 or --task MT10")
    trial = Trial.checked(
        options.task,
        episodes=options.episodes,
        max_steps=options.max_steps,
        goal_seed=options.goal_seed,
        num_goals=options.num_goals,
        split="train",
    )
    policy = load(options.model_path)
    return Recorder(policy, trial, options.steps_after_success, options.noise, options.seed)


def _whole(episodes: Iterable[Demonstration]) -> Iterator[Demonstration]:
    kept = (episode for episode in episodes if not episode.terminated)
    if (first := next(kept, None)) is None:
        raise InputError("every episode ended early; leave --whole out, or use a better model")
    yield first
    yield from kept


def _counted(
    episodes: Iterable[Demonstration], total: int | None, counts: Counter[str]
) -> Iterator[Demonstration]:
    with Progress("Recording" if total else "Converting") as bar:
        for episode in episodes:
            if episode.task is None:
                raise InputError(f"episode {counts['episodes']}: task is not stated; give --task")
            counts.update(episodes=1, failed=int(episode.failed), steps=len(episode.actions))
            bar.update(counts["episodes"] / total if total else 0.0, episode.task)
            yield episode
