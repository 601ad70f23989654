"""Making a folder of demonstrations, by recording or by converting."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import tyro

from handiwork.data import sources
from handiwork.data.episodes import Demonstration
from handiwork.data.prompts import find_prompts
from handiwork.data.writing import FORMATS, Batch, Writer
from handiwork.errors import MAX_SEED, InputError, check_names
from handiwork.evaluation.protocols import MAX_EPISODES, Protocol, load_protocol
from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS, Recorder
from handiwork.evaluation.trials import Tasks, Trial
from handiwork.evaluation.views import view_of
from handiwork.files import arrays_digest, user_path, without_folders
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Policy
from handiwork.policy.loading import Model, load
from handiwork.policy.trained import TrainedPolicy
from handiwork.progress import Progress
from handiwork.run.digests import digest_of, function_files, task_code
from handiwork.settings import Between, Location, OneOf, Settings, Whole
from handiwork.sim.arms import ArmFlags, split_arm
from handiwork.sim.cameras import MODES
from handiwork.sim.factory import MAX_GOALS, make
from handiwork.sim.gymnasium.registry import registered_ids
from handiwork.sim.suites import (
    EPISODE_STEPS,
    OFFICIAL_GOAL_SEED,
    OFFICIAL_GOALS,
    find_suite,
    on_arm,
)
from handiwork.sim.variation import Ranges

FOR_RECORDING = (
    *("model_path", "episodes", "noise", "seed", "steps_after_success", "max_steps"),
    *("goal_seed", "num_goals", "vary"),
)
_OWN = ("out", "task", "model_path", "convert")  # flags that `record` does not take as keywords
_EPISODES_PER_VIDEO = 10  # an interruption loses the video under way


@dataclass(frozen=True)
class Options(ArmFlags, Settings):
    """Record demonstrations: handiwork demos --task push --out demos/push"""

    out: Annotated[str, tyro.conf.arg(metavar="DIR")]
    """Output folder: new, empty, or left unfinished by the same command, which then resumes."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """What to record: a task, a comma list, a suite or a Gymnasium id."""
    model_path: Annotated[str, tyro.conf.arg(metavar="MODEL")] = "expert"
    """The policy to record: a file or folder, zoo:NAME, FILE.py:NAME, expert or random."""
    episodes: Annotated[int, Whole(1, MAX_EPISODES)] = OFFICIAL_GOALS
    """Episodes per task. They take the task's goals in turn."""
    noise: Annotated[float, Between(0.0, 10.0)] = 0.0
    """Standard deviation of Gaussian noise on the actions, whose range is ±1."""
    seed: Annotated[int, Whole(0, MAX_SEED)] = 0
    """Random seed of the action noise that --noise adds."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = STEPS_AFTER_SUCCESS
    """Steps that a Meta-World episode goes on after its first success. None records it all."""
    max_steps: Annotated[int | None, Whole(1, 10**9)] = None
    """Time limit of an episode, in steps, instead of the protocol's."""
    whole: bool = False
    """Leave out the episodes that terminated before the time limit, as when a walker falls."""
    goal_seed: Annotated[int, Whole(0, MAX_SEED)] = OFFICIAL_GOAL_SEED
    """The seed that decides what the goals are. A protocol's own seed is for its test episodes."""
    num_goals: Annotated[int, Whole(1, MAX_GOALS)] = OFFICIAL_GOALS
    """Goals per task. Without this flag, each Gymnasium or UR5 episode has a start of its own."""
    vary: Annotated[tuple[str, ...], Ranges(), tyro.conf.arg(metavar="NAME=LOW:HIGH...")] = ()
    """Domain randomization: ranges to draw from for each episode, such as mass=0.5:2."""
    format: Annotated[str, OneOf(FORMATS), tyro.conf.arg(metavar="{handiwork,minari,lerobot}")] = (
        "handiwork"
    )
    """Dataset format. Only handiwork keeps the simulator's states, and only lerobot has video."""
    protocol: Annotated[str | None, Location(), tyro.conf.arg(metavar="NAME")] = None
    """Take the starts, step limit, camera and state values from official, lerobot, evo1, rlinf or
    FILE.toml. The default is lerobot for --format lerobot, and otherwise official."""
    prompts: Annotated[str | None, Location(), tyro.conf.arg(metavar="FILE")] = None
    """The tasks' sentences: a JSON or JSON Lines file, or a LeRobot dataset's folder."""
    frames: Annotated[str | None, OneOf(MODES), tyro.conf.arg(metavar="{stock,fast}")] = None
    """What draws a LeRobot dataset's frames: Meta-World's renderer, or our far faster one."""
    keep_failed: bool = False
    """Keep failed episodes in a LeRobot dataset, whose trainer would imitate them too."""
    convert: Annotated[str | None, tyro.conf.arg(metavar="SOURCE")] = None
    """Convert these demonstrations instead of recording: a folder, minari:ID or an .npz file."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "task", on_arm(self.task, self.robot, self.control))
        if self.frames and not (self.lerobot and self.followed().camera):
            raise InputError("frames is for --format lerobot, under a protocol with a camera")

    @property
    def lerobot(self) -> bool:
        return self.format == "lerobot"

    def followed(self) -> Protocol:
        protocol = load_protocol(self.protocol or ("lerobot" if self.lerobot else "official"))
        # Goals drawn with replacement would give the same episode twice.
        return replace(protocol, goals="ordered") if protocol.goals == "sampled" else protocol

    def trial(self) -> Trial:
        if self.task is None:
            raise InputError("say what to record, as in --task push-v3 or --task MT10")
        names = "episodes", "max_steps", "goal_seed", "num_goals", "vary"
        settings = {name: getattr(self, name) for name in names}
        settings["batch_size"] = _EPISODES_PER_VIDEO if self.lerobot else None
        return Trial.checked(self.task, split="train", protocol=self.followed(), **settings)

    def with_prompts(self, trial: Trial) -> Trial:
        prompts = find_prompts(trial.suite.tasks, self.prompts, trial.protocol.prompts)
        return replace(trial, prompts=prompts)


def record(
    policy: Model,
    task: Tasks,
    out: str | os.PathLike[str],
    *,
    progress: bool = False,
    **settings: Any,
) -> Path:
    """Record demonstrations in the folder ``out``, as ``handiwork demos`` does, and return it.

    Args:
        policy: Anything that `handiwork.load` takes, such as ``"expert"`` or a function.
        task: A task, a list of tasks, a suite or a Gymnasium id.
        out: A new or empty folder, or one that the same call left unfinished.
        progress: Show progress on standard error.
        settings: The command's other flags, as in ``episodes=10, format="lerobot"``.
    """
    check_names(settings, [field.name for field in fields(Options) if field.name not in _OWN])
    ready = load(policy)
    name = (
        os.fspath(policy) if isinstance(policy, str | os.PathLike) else getattr(ready, "name", "")
    )
    options = Options(Location().check("out", out), find_suite(task).name, name, **settings)
    write_recorded(options, ready, "num_goals" in settings, progress)
    return user_path(out)


def save_demos(episodes: sources.Source, out: str | os.PathLike[str], **settings: Any) -> Path:
    """Write episodes, such as filtered or relabelled ones, to the new folder ``out``.

    ``settings`` are the flags that ``handiwork demos --convert`` takes, as in ``format="minari"``.
    """
    check_names(
        settings, ("task", "format", "whole", "protocol", "prompts", "frames", "keep_failed")
    )
    options = Options(Location().check("out", out), **settings)
    write_converted(options, sources.DemosLocation().check("episodes", episodes), progress=False)
    return user_path(out)


def write_recorded(
    options: Options, policy: Policy, shared_starts: bool, progress: bool = True
) -> Counter[str]:
    """With ``shared_starts``, a Gymnasium task's episodes take ``num_goals`` starts in turn."""
    trial = options.trial()
    if options.lerobot or isinstance(policy, FunctionPolicy):
        trial = options.with_prompts(trial)
    elif options.prompts:
        raise InputError("prompts are for a function or for --format lerobot; leave them out")
    suite, total = trial.suite, options.episodes * len(trial.suite.tasks)
    starts = options.num_goals if shared_starts and not suite.spec.fixed_goals else None
    recorder = Recorder(
        policy, trial, options.steps_after_success, options.noise, options.seed, starts
    )
    source: dict[str, Any] = {"model": without_folders(options.model_path)}
    source["task"] = without_folders(suite.name)
    source |= {name: getattr(options, name) for name in (*FOR_RECORDING[1:], "whole")}
    if vary := source.pop("vary"):
        source["vary"] = list(vary)
    if not suite.spec.fixed_goals:
        source["num_goals"] = starts or options.episodes
    weights = policy.arrays() if isinstance(policy, TrainedPolicy) else {}
    digests = {
        "the model's digest": arrays_digest(weights)[:12],
        "the task's digest": task_code(suite).digest()[:12],
    }
    if files := function_files(options.model_path):
        digests["the model's digest"] = digest_of(files)[:12]
    with ExitStack() as stack:
        job = _Job(stack, options, trial, source, digests, Progress("Recording", progress))
        return job.keep_all(recorder.batches(job.last), total)


def write_converted(options: Options, source: str, progress: bool = True) -> Counter[str]:
    about = {"converted": without_folders(source)}
    with ExitStack() as stack:
        # The copy keeps only the environment's id, so the episodes are checked against that.
        stated = None if options.task else next(sources.read(source)).task
        task = options.task or (stated if stated in registered_ids() else None)
        pool = stack.enter_context(closing(make(task))) if task else None
        episodes, bar = _named(sources.read(source, pool)), Progress("Converting", progress)
        if not options.lerobot:
            job = _Job(stack, options, None, about, {}, bar)
            return job.finish(filter(job.wants, episodes))
        tasks = Counter(str(episode.task) for episode in episodes)
        arm = split_arm(next(sources.read(source, pool)).suite or "")[1]
        named = task or ",".join(tasks) + arm.suffix
        trial = Trial.checked(named, split="train", protocol=options.followed())
        digests = {"the source's digest": digest_of(sources.files_of(source))[:12], "task": task}
        job = _Job(stack, options, options.with_prompts(trial), about, digests, bar)
        batches = _batches(sources.read(source, pool), job.last.played if job.last else 0)
        return job.keep_all(batches, tasks.total())


class _Job:
    """Holds the folder until ``stack`` closes. ``digests`` show what changed under one name."""

    def __init__(
        self,
        stack: ExitStack,
        options: Options,
        trial: Trial | None,
        source: Mapping[str, Any],
        digests: Mapping[str, Any],
        bar: Progress,
    ) -> None:
        self._options, self._source, self._bar = options, dict(source), bar
        self._span, view = (0.0, 0.0, ""), None
        if trial and options.lerobot:
            view = stack.enter_context(view_of(trial, self._show, options.frames == "fast"))
            self._source |= {"frames": "fast"} if options.frames == "fast" else {}
            self._source |= {"format": options.format, "keep_failed": options.keep_failed}
        if trial and (trial.prompts or not trial.protocol.official):
            self._source["protocol"] = trial.protocol.name
            sentences = trial.prompts and trial.prompts.sentences
            digest = hashlib.sha256(str([trial.protocol, sentences]).encode()).hexdigest()
            digests = {**digests, "the digest of the protocol and prompts": digest[:12]}
        self._writer = Writer(options.out, options.format, {**self._source, **digests}, view)
        self.last = stack.enter_context(self._writer.claim())
        stack.enter_context(bar)

    def wants(self, episode: Demonstration) -> bool:
        options = self._options
        if options.lerobot and episode.failed and not options.keep_failed:
            return False
        return not (options.whole and episode.terminated)

    def keep_all(self, batches: Iterable[Batch], total: int) -> Counter[str]:
        if self.last:
            self._bar.say(f"Going on after episode {self.last.played:,}")
        for batch in batches:
            before, task = batch.played - len(batch.episodes), str(batch.episodes[0].task)
            self._span = before / total, len(batch.episodes) / total, task
            self._writer.keep(batch._replace(episodes=list(filter(self.wants, batch.episodes))))
            self._show(1.0)
        counts = self.finish(self._writer.kept())
        counts["left out"] = total - counts["episodes"]
        return counts

    def finish(self, episodes: Iterable[Demonstration]) -> Counter[str]:
        counts: Counter[str] = Counter()

        def counted() -> Iterator[Demonstration]:
            for episode in episodes:
                counts.update(episodes=1, failed=int(episode.failed), steps=len(episode.actions))
                yield episode
            if not counts and self._options.lerobot:
                raise InputError("every episode failed; pass --keep-failed, or use a better model")
            if not counts:
                raise InputError(
                    "every episode ended early; leave --whole out, or use a better model"
                )

        self._writer.finish(counted(), self._source)
        return counts

    def _show(self, fraction: float) -> None:
        """``fraction`` is of the batch at hand."""
        start, length, task = self._span
        self._bar.update(start + fraction * length, task)


def _named(episodes: Iterable[Demonstration]) -> Iterator[Demonstration]:
    for number, episode in enumerate(episodes):
        if episode.task is None:
            raise InputError(f"episode {number}: task is not stated; give --task")
        yield episode


def _batches(episodes: Iterable[Demonstration], played: int) -> Iterator[Batch]:
    rest = islice(episodes, played, None)
    while group := list(islice(rest, _EPISODES_PER_VIDEO)):
        played += len(group)
        yield Batch(group, played, {})
