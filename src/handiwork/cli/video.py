"""``handiwork video``."""

import math
from dataclasses import dataclass
from typing import Annotated

import tyro

from handiwork.cli.flags import parse, read_flags
from handiwork.cli.idle_flags import refuse
from handiwork.errors import InputError, check_integer
from handiwork.evaluation.recording import STEPS_AFTER_SUCCESS, Recorder
from handiwork.evaluation.trials import Trial
from handiwork.files import new_file, user_path
from handiwork.policy.loading import load_or_default
from handiwork.run.own_tasks import own_tasks
from handiwork.settings import Location, Settings, Whole
from handiwork.sim.cameras import CAMERAS
from handiwork.sim.factory import MAX_GOALS
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOAL_SEED, OFFICIAL_GOALS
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
    """The policy: a file, a run or checkpoint folder, zoo:NAME, expert or random; else zoo:mt50."""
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
    """Index of the goal that each task plays."""
    goal_seed: int = OFFICIAL_GOAL_SEED
    """The benchmark's seed, which decides what the goals are."""
    max_steps: int | None = None
    """Time limit of an episode, in steps, instead of the official one."""
    steps_after_success: Annotated[int | None, Whole(0, EPISODE_STEPS)] = STEPS_AFTER_SUCCESS
    """Steps that a Meta-World episode goes on after its first success. None shows it all."""
    split: Annotated[str | None, tyro.conf.arg(metavar="{train,test}")] = None
    """The split of an ML suite: train, or by default the held-out test."""


def main(arguments: list[str]) -> None:
    options, renderer = parse(Options, arguments, "video"), Renderer()
    given = read_flags([Options], arguments, "video")
    out = user_path(options.out)
    encoding.check_name(out)
    policy = load_or_default(options.model_path)
    if (task := options.task or own_tasks(policy, options.model_path)) is None:
        raise InputError("say what to film, as in --task push-v3 or --task MT10")
    goals = max(OFFICIAL_GOALS, options.goal + 1)
    trial = Trial.checked(
        task,
        episodes=goals,
        num_goals=goals,
        max_steps=options.max_steps,
        goal_seed=options.goal_seed,
        split=options.split,
    )
    tasks = trial.suite.tasks
    columns = grid.default_columns(len(tasks)) if options.columns is None else options.columns
    columns = min(check_integer("columns", columns, 1, 1000), len(tasks))
    cells = columns * math.ceil(len(tasks) / columns)
    largest = math.isqrt(_MAX_PIXELS // cells)
    size = max(32, min(VideoSettings.size, _GRID_WIDTH // columns, largest))
    size = check_integer("size", size if options.size is None else options.size, 32, largest)
    settings = VideoSettings(options.camera, size, options.shadows, options.steps_per_frame)
    if len(tasks) == 1:
        refuse(["columns"], given, "one task makes no grid")
    if not (suite := trial.suite).spec.cameras:
        fixed = ["camera"] if suite.spec.shadows else ["camera", "shadows"]
        refuse(fixed, given, f"{suite.name} draws its own view")
        if options.steps_after_success is not None:
            refuse(["steps_after_success"], given, f"{suite.name} ends its own episodes")
    recorder = Recorder(policy, trial, options.steps_after_success)

    with new_file(out) as draft:
        episodes = [recorder.one(name, options.goal) for name in tasks]
        with renderer.render(episodes, settings) as clips:
            encoding.write(draft, grid.frames(clips, columns), grid.sample(clips))
    note = ""
    if episodes[0].successes is not None:
        note = f"{sum(not episode.failed for episode in episodes)} of {len(episodes)} succeeded. "
    print(f"{note}Saved in {out}")
