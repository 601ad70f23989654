"""Recording a video of a policy: an episode of each task, side by side."""

import math
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import tyro

from handiwork.data.episodes import Demonstration
from handiwork.errors import check_integer, check_names
from handiwork.evaluation.protocol import trial_for
from handiwork.evaluation.protocols import load_protocol
from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS, Recorder
from handiwork.evaluation.trials import Tasks, Trial
from handiwork.files import new_file, user_path
from handiwork.policy.interface import Policy
from handiwork.policy.loading import Model, load
from handiwork.settings import Location, Settings, Whole
from handiwork.sim.cameras import CAMERAS
from handiwork.sim.factory import MAX_GOALS
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOALS, find_suite
from handiwork.videos import encoding, grid
from handiwork.videos.renderer import Renderer, VideoSettings

_MAX_PIXELS = 2048 * 2048  # of a frame
_GRID_WIDTH = 1280


@dataclass(frozen=True)
class Options(Settings):
    """Record a video of a policy, with no display: handiwork video --task push --out push.gif"""

    out: Annotated[str, Location(), tyro.conf.arg(metavar="FILE")]
    """Output file, whose name ends in .gif or .mp4."""
    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """What to show: a task, or a comma list or a suite as a grid. By default the model's tasks."""
    model_path: Annotated[str | None, tyro.conf.arg(metavar="MODEL")] = None
    """The policy: a file, a run or checkpoint folder, zoo:NAME, FILE.py:NAME, a server's address,
    expert or random. By default zoo:mt50."""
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


def video(
    policy: Model,
    task: Tasks,
    out: str | os.PathLike[str],
    *,
    progress: bool = False,
    **settings: Any,
) -> Path:
    """Write a video to the file ``out``, as ``handiwork video`` does, and return its path.

    Args:
        policy: Anything that `handiwork.load` takes, such as ``"expert"`` or a function.
        task: A task or a Gymnasium id, or a list of tasks or a suite for a grid.
        out: A file whose name ends in ``.gif`` or ``.mp4``.
        progress: Show progress on standard error.
        settings: The command's other flags, as in ``size=240, protocol="lerobot"``.
    """
    check_names(settings, [field.name for field in fields(Options)[3:]])
    options = Options(Location().check("out", out), find_suite(task).name, **settings)
    encoding.check_name(path := user_path(options.out))
    write_video(options, load(policy), progress)
    return path


def write_video(options: Options, policy: Policy, progress: bool) -> list[Demonstration]:
    """Return the episodes that it shows."""
    trial = _trial(options, policy)
    tasks = trial.suite.tasks
    columns = grid.default_columns(len(tasks)) if options.columns is None else options.columns
    columns = min(check_integer("columns", columns, 1, 1000), len(tasks))
    cells = columns * math.ceil(len(tasks) / columns)
    largest = math.isqrt(_MAX_PIXELS // cells)
    size = max(32, min(VideoSettings.size, _GRID_WIDTH // columns, largest))
    size = check_integer("size", size if options.size is None else options.size, 32, largest)
    settings = VideoSettings(options.camera, size, options.shadows, options.steps_per_frame)
    recorder = Recorder(policy, trial, options.steps_after_success)

    with new_file(user_path(options.out)) as draft:
        episodes = [recorder.one(name, options.goal) for name in tasks]
        with Renderer(progress).render(episodes, settings) as clips:
            encoding.write(draft, grid.frames(clips, columns), grid.sample(clips))
    return episodes


def _trial(options: Options, policy: Policy) -> Trial:
    episodes, protocol = max(OFFICIAL_GOALS, options.goal + 1), load_protocol(options.protocol)
    return trial_for(
        policy,
        options.task or "",
        episodes=episodes,
        num_goals=episodes if protocol.goals == "ordered" else OFFICIAL_GOALS,
        protocol=protocol,
        **{n: getattr(options, n) for n in ("prompts", "max_steps", "goal_seed", "split")},
    )
