"""``handiwork demos``."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from handiwork.cli.flags import parse, read_flags
from handiwork.cli.idle_flags import refuse
from handiwork.data import sources
from handiwork.data.episodes import Demonstration
from handiwork.data.writing import Writer
from handiwork.errors import MAX_SEED, InputError
from handiwork.evaluation.protocols import MAX_EPISODES
from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS, Recorder
from handiwork.evaluation.trials import Trial
from handiwork.files import arrays_digest, without_folders
from handiwork.policy.loading import load
from handiwork.policy.trained import TrainedPolicy
from handiwork.progress import Progress
from handiwork.run.digests import task_code
from handiwork.settings import Between, Settings, Whole
from handiwork.sim.factory import MAX_GOALS, make
from handiwork.sim.gymnasium.registry import registered_ids
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOAL_SEED, OFFICIAL_GOALS


@dataclass(frozen=True)
class Options(Settings):
    """Record demonstrations: handiwork demos --task push --out demos/push"""

    out: Annotated[str, tyro.conf.arg(metavar="DIR")]
    """Output folder: new, empty, or left unfinished by the same command, which then resumes."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """What to record: a task, a comma list, a suite or a Gymnasium id."""
    model_path: Annotated[str, tyro.conf.arg(metavar="MODEL")] = "expert"
    """The policy to record: a file, a run or checkpoint folder, zoo:NAME, expert or random."""
    episodes: Annotated[int, Whole(1, MAX_EPISODES)] = OFFICIAL_GOALS
    """Episodes per task. They take the task's goals in turn."""
    noise: Annotated[float, Between(0.0, 10.0)] = 0.0
    """Standard deviation of Gaussian noise on the actions, whose range is ±1."""
    seed: Annotated[int, Whole(0, MAX_SEED)] = 0
    """Random seed of the action noise that --noise adds."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = STEPS_AFTER_SUCCESS
    """Steps that a Meta-World episode goes on after its first success. None records it all."""
    max_steps: Annotated[int | None, Whole(1, 10**9)] = None
    """Time limit of an episode, in steps, instead of the official one."""
    whole: bool = False
    """Leave out the episodes that terminated before the time limit, as when a walker falls."""
    goal_seed: Annotated[int, Whole(0, MAX_SEED)] = OFFICIAL_GOAL_SEED
    """The benchmark's seed, which decides what the goals are."""
    num_goals: Annotated[int, Whole(1, MAX_GOALS)] = OFFICIAL_GOALS
    """Goals per task. Without this flag, each Gymnasium or UR5 episode has a start of its own."""
    format: Annotated[str, tyro.conf.arg(metavar="{handiwork,minari}")] = "handiwork"
    """Dataset format. Only handiwork keeps the simulator's states, for resets to them."""
    convert: Annotated[str | None, tyro.conf.arg(metavar="SOURCE")] = None
    """Convert these demonstrations instead of recording: a folder, minari:ID or an .npz file."""


_FOR_RECORDING = (
    *("model_path", "episodes", "noise", "seed", "steps_after_success", "max_steps"),
    *("goal_seed", "num_goals"),
)


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "demos")
    given = read_flags([Options], arguments, "demos")
    counts: Counter[str] = Counter()
    if options.convert is None:
        _record(options, _recorder(options, given), counts)
    else:
        refuse(_FOR_RECORDING, given, "--convert copies episodes as they are")
        _convert(options, options.convert, counts)
    print(
        f"{counts['episodes']:,} episodes ({counts['failed']:,} marked as failed), "
        f"{counts['steps']:,} steps. Saved in {options.out}"
    )


def _recorder(options: Options, given: Container[str]) -> Recorder:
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
    if not options.noise:
        refuse(["seed"], given, "there is no --noise to seed, and --goal-seed picks the starts")
    if (spec := trial.suite.spec).terminates and options.steps_after_success is not None:
        refuse(["steps_after_success"], given, f"{trial.suite.name} ends its own episodes")
    starts = options.num_goals if "num_goals" in given and not spec.fixed_goals else None
    policy = load(options.model_path)
    return Recorder(policy, trial, options.steps_after_success, options.noise, options.seed, starts)


def _record(options: Options, recorder: Recorder, counts: Counter[str]) -> None:
    suite = recorder.trial.suite
    model, task = without_folders(options.model_path), without_folders(suite.name)
    source: dict[str, Any] = {"model": model, "task": task}
    source |= {name: getattr(options, name) for name in (*_FOR_RECORDING[1:], "whole")}
    if not suite.spec.fixed_goals:
        source["num_goals"] = recorder.starts or options.episodes
    writer = Writer(options.out, options.format, source | _digests(recorder))
    with writer.claim() as last:
        with Progress("Recording") as bar:
            if last:
                bar.say(f"Going on after episode {last.played:,}")
            for batch in recorder.batches(last):
                writer.keep(batch._replace(episodes=list(_chosen(batch.episodes, options))))
                progress = batch.played / (options.episodes * len(suite.tasks))
                bar.update(progress, str(batch.episodes[0].task))
        writer.finish(_counted(writer.kept(), counts), source)


def _digests(recorder: Recorder) -> dict[str, str]:
    """Hashes of what may have changed under the same name."""
    weights = recorder.policy.arrays() if isinstance(recorder.policy, TrainedPolicy) else {}
    return {
        "the model's digest": arrays_digest(weights)[:12],
        "the task's digest": task_code(recorder.trial.suite).digest()[:12],
    }


def _convert(options: Options, source: str, counts: Counter[str]) -> None:
    writer = Writer(options.out, options.format, about := {"converted": without_folders(source)})
    with writer.claim(), Progress("Converting"), ExitStack() as stack:
        # The copy keeps only the environment's id, so the episodes are checked against that.
        stated = None if options.task else next(sources.read(source)).task
        task = options.task or (stated if stated in registered_ids() else None)
        pool = stack.enter_context(closing(make(task))) if task else None
        writer.finish(_counted(_chosen(sources.read(source, pool), options), counts), about)


def _chosen(episodes: Iterable[Demonstration], options: Options) -> Iterator[Demonstration]:
    return (episode for episode in episodes if not (options.whole and episode.terminated))


def _counted(episodes: Iterable[Demonstration], counts: Counter[str]) -> Iterator[Demonstration]:
    for episode in episodes:
        if episode.task is None:
            raise InputError(f"episode {counts['episodes']}: task is not stated; give --task")
        counts.update(episodes=1, failed=int(episode.failed), steps=len(episode.actions))
        yield episode
    if not counts:
        raise InputError("every episode ended early; leave --whole out, or use a better model")
