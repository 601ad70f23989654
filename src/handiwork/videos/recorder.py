"""Recording a video of a policy: an episode of each task, side by side."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import tyro

from handiwork.data.episodes import Demonstration
from handiwork.data.sources import DemosLocation, Source, holds_demos
from handiwork.errors import InputError, check_integer, check_names
from handiwork.evaluation.protocol import trial_for
from handiwork.evaluation.protocols import load_protocol
from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS, Recorder
from handiwork.evaluation.trials import Tasks, Trial
from handiwork.files import new_file, user_path
from handiwork.policy.interface import Policy
from handiwork.policy.loading import Model, load
from handiwork.settings import Location, Settings, Whole
from handiwork.sim.arms import ArmFlags
from handiwork.sim.cameras import CAMERAS
from handiwork.sim.factory import MAX_GOALS
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOALS, find_suite, on_arm
from handiwork.sim.variation import Ranges
from handiwork.videos import encoding, grid
from handiwork.videos.failures import failed_episodes
from handiwork.videos.renderer import Renderer, VideoSettings
from handiwork.videos.stored import stored_episodes

_MAX_PIXELS = 2048 * 2048  # of a frame
_OWN = ("out", "task", "model_path", "demos")  # flags that `video` does not take as keywords
_GRID_WIDTH = 1280
_SHOWN = 6  # failures or stored episodes


@dataclass(frozen=True)
class Options(ArmFlags, Settings):
    """Record a video of a policy, with no display: handiwork video --task push --out push.gif"""

    out: Annotated[str, Location(), tyro.conf.arg(metavar="FILE")]
    """Output file, whose name ends in .gif or .mp4."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """What to show: a task, or a comma list or a suite as a grid. By default the model's tasks."""
    model_path: Annotated[str | None, tyro.conf.arg(metavar="MODEL")] = None
    """The policy: a file, a run or checkpoint folder, zoo:NAME, FILE.py:NAME, a server's address,
    expert or random. By default zoo:mt50."""
    demos: Annotated[str | None, DemosLocation(), tyro.conf.arg(metavar="DIR")] = None
    """Replay these demonstrations, in place of a policy."""
    failures: bool = False
    """Show failed episodes only. The policy is scored first, and its worst tasks come first."""
    episodes: Annotated[int | None, Whole(1, 100)] = None
    """With --failures or --demos: the most episodes to show; by default 6, or one for each task."""
    vary: Annotated[tuple[str, ...], Ranges(), tyro.conf.arg(metavar="NAME=LOW:HIGH...")] = ()
    """Domain randomization: ranges to draw from for each episode, such as mass=0.5:2."""
    protocol: Annotated[str, Location(), tyro.conf.arg(metavar="NAME")] = "official"
    """Evaluation protocol, which decides the goals and what a function or a served model is shown:
    official, lerobot, evo1, rlinf or a FILE.toml."""
    prompts: Annotated[str | None, Location(), tyro.conf.arg(metavar="FILE")] = None
    """Each task's sentence for a function or a served model, as JSON or JSON Lines."""
    camera: Annotated[str, tyro.conf.arg(metavar=f"{{{','.join(CAMERAS)}}}")] = VideoSettings.camera
    """The camera to render from. The first is ours, and the rest are Meta-World's."""
    size: int | None = None
    """Resolution: the side of one task's picture in pixels, by default 480 or fewer in a grid."""
    columns: int | None = None
    """Columns of the grid, when there are several tasks."""
    shadows: bool = False
    """Render shadows, which takes several times as long without a GPU."""
    steps_per_frame: int = VideoSettings.steps_per_frame
    """Simulator steps per video frame. A second holds 25 frames, or 80 steps of real time."""
    goal: Annotated[int, Whole(0, MAX_GOALS - 1)] = 0
    """Index of the goal that each task plays: that of an evaluation's episode with this number."""
    goal_seed: int | None = None
    """The seed that decides what the goals are; by default the protocol's."""
    max_steps: int | None = None
    """Time limit of an episode, in steps, instead of the protocol's."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = STEPS_AFTER_SUCCESS
    """Steps that a Meta-World episode goes on after its first success. None shows it all."""
    split: Annotated[str | None, tyro.conf.arg(metavar="{train,test}")] = None
    """The split of an ML suite: train, or by default the held-out test."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "task", on_arm(self.task, self.robot, self.control))


def video(
    policy: Model | Source,
    task: Tasks | None,
    out: str | os.PathLike[str],
    *,
    progress: bool = False,
    **settings: Any,
) -> Path | None:
    """Write a video to the file ``out``, as ``handiwork video`` does, and return its path.

    With ``failures=True`` and none to show, it writes nothing and returns None.

    Args:
        policy: Anything that `handiwork.load` takes, such as ``"expert"`` or a function. Or
            demonstrations to replay, as a path or as episodes, for which ``task`` may be None.
        task: A task or a Gymnasium id, or a list of tasks or a suite for a grid.
        out: A file whose name ends in ``.gif`` or ``.mp4``.
        progress: Show progress on standard error.
        settings: The command's other flags, as in ``size=240, protocol="lerobot"``.
    """
    check_names(settings, [field.name for field in fields(Options) if field.name not in _OWN])
    named = isinstance(policy, str | os.PathLike)
    stored = holds_demos(os.fspath(policy)) if named else isinstance(policy, Sequence | Iterator)  # type: ignore[arg-type]
    settings |= {"demos": policy} if stored else {}
    tasks = None if stored and task is None else find_suite(task).name  # type: ignore[arg-type]
    options = Options(Location().check("out", out), tasks, **settings)
    encoding.check_name(path := user_path(options.out))
    return path if write_video(options, None if stored else load(policy), progress) else None  # type: ignore[arg-type]


def write_video(options: Options, policy: Policy | None, progress: bool) -> list[Demonstration]:
    """Return the episodes that it shows. With none, it writes no file."""
    if options.episodes and not (options.failures or options.demos):
        raise InputError("episodes goes with failures or demos; a video shows one for each task")
    _layout(options, 1)  # bad settings are refused before any episode is played
    with suppress(_NothingToShow), new_file(user_path(options.out)) as draft:
        if not (episodes := _episodes(options, policy, progress)):
            raise _NothingToShow
        columns, settings = _layout(options, len(episodes))
        with Renderer(progress).render(episodes, settings) as clips:
            encoding.write(draft, grid.frames(clips, columns), grid.sample(clips))
    return episodes


class _NothingToShow(Exception):
    """Leaves the block that would put the file in place."""


def _episodes(options: Options, policy: Policy | None, progress: bool) -> list[Demonstration]:
    if policy is None:
        assert options.demos
        return stored_episodes(
            options.demos, options.task, options.episodes, options.failures, _SHOWN
        )
    trial = _trial(options, policy)
    if options.failures:
        return failed_episodes(policy, trial, options.episodes or _SHOWN, progress)
    _layout(options, len(trial.suite.tasks))  # a grid allows a smaller size
    recorder = Recorder(policy, trial, options.steps_after_success)
    return [recorder.one(name, options.goal) for name in trial.suite.tasks]


def _layout(options: Options, clips: int) -> tuple[int, VideoSettings]:
    """The grid's columns, and how each picture is drawn."""
    columns = grid.default_columns(clips) if options.columns is None else options.columns
    columns = min(check_integer("columns", columns, 1, 1000), clips)
    cells = columns * math.ceil(clips / columns)
    largest = math.isqrt(_MAX_PIXELS // cells)
    size = max(32, min(VideoSettings.size, _GRID_WIDTH // columns, largest))
    size = check_integer("size", size if options.size is None else options.size, 32, largest)
    return columns, VideoSettings(options.camera, size, options.shadows, options.steps_per_frame)


def _trial(options: Options, policy: Policy) -> Trial:
    episodes, protocol = max(OFFICIAL_GOALS, options.goal + 1), load_protocol(options.protocol)
    return trial_for(
        policy,
        options.task or "",
        episodes=None if options.failures else episodes,
        curve=False,
        num_goals=episodes if protocol.goals == "ordered" else OFFICIAL_GOALS,
        protocol=protocol,
        **{n: getattr(options, n) for n in ("prompts", "max_steps", "goal_seed", "split", "vary")},
    )
