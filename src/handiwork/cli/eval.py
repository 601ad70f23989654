"""``handiwork eval``."""

import json
import logging
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import tyro

from handiwork.cli.eval_sweep import sweep
from handiwork.cli.flags import LogLevel, parse, set_log_level
from handiwork.cli.tables import print_scores
from handiwork.cli.tasks import list_tasks
from handiwork.compat import kinitro
from handiwork.errors import InputError
from handiwork.evaluation.protocol import play, score_sides, trial_for
from handiwork.evaluation.trials import Trial
from handiwork.policy.loading import DEFAULT_MODEL, load_or_default
from handiwork.run.evaluator import DEFAULT_TASK, log_evaluation, log_folder
from handiwork.run.own_tasks import own_tasks
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS

_TRIAL_FLAGS = "episodes max_steps sim goal_seed num_goals split vary frames tremble curve"


@dataclass(frozen=True)
class Options:
    """Score a policy by the official protocol: handiwork eval --task MT10 --model-path zoo:mt10"""

    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """Tasks to score on: a task or its file, a list, a suite or a Gymnasium id. By default the
    model's own, or reach-v3."""
    model_path: Annotated[str | None, tyro.conf.arg(metavar="MODEL")] = None
    """The policy to score: a policy file, a run or checkpoint folder, zoo:NAME, capnp://HOST:PORT,
    expert or random. By default zoo:mt50."""
    episodes: int | None = None
    """Episodes per task, each on the next goal: by default 50, or 10 with stock frames. For a
    meta-learner they are trials, by default 40 or 45."""
    max_steps: int | None = None
    """Time limit of an episode, in steps. By default the official one."""
    sim: Annotated[str, tyro.conf.arg(metavar="{stock,native}")] = "stock"
    """Simulator: stock is the benchmark's own; native gives the same scores sooner."""
    goal_seed: int = OFFICIAL_GOAL_SEED
    """Seed that draws the goals. One that was not trained on gives unseen goals."""
    num_goals: int = OFFICIAL_GOALS
    """Number of different goals per task."""
    split: Annotated[str | None, tyro.conf.arg(metavar="{train,test}")] = None
    """Training or held-out split of an ML suite. By default test, or both for a meta-learner."""
    curve: bool = True
    """Adaptation curve: also score a meta-learner after each adaptation episode."""
    vary: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=LOW:HIGH...")] = ()
    """Domain randomization: ranges to draw from for each episode, such as mass=0.5:2."""
    tremble: float = 0.0
    """Probability that a step takes a random action instead of the policy's."""
    sweep: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=A,B,C")] = ()
    """Robustness test: score at each value of one quantity, such as friction=0.25,0.5,1,2."""
    plot: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """File for a plot of success against the values of --sweep: .svg, .png or .pdf."""
    frames: Annotated[str | None, tyro.conf.arg(metavar="{fast,stock}")] = None
    """Renderer of a camera policy's images: stock is the benchmark's own; fast is ours."""
    render_mode: Annotated[str | None, tyro.conf.arg(metavar="{human,rgb_array}")] = None
    """Rendering: human shows the episodes in a window; rgb_array draws nothing."""
    json: bool = False
    """Print one JSON object in place of the table."""
    tensorboard: bool = True
    """Write each episode to a TensorBoard event file."""
    log_dir: Annotated[str | None, tyro.conf.arg(metavar="DIR")] = None
    """Folder for the TensorBoard event file; by default a new folder under runs/."""
    log_level: LogLevel = "info"
    """Logging level: debug, info, warning, error or critical. From warning up, no progress bar."""
    list_tasks: bool = False
    """List the tasks, and score nothing."""


def main(arguments: list[str]) -> None:
    options = parse(Options, arguments, "eval", kinitro.EVAL_FLAGS)
    set_log_level(options.log_level)
    if options.list_tasks:
        list_tasks()
        return
    policy, task = load_or_default(options.model_path), options.task
    model = options.model_path or DEFAULT_MODEL
    if task is None:
        task = (options.model_path and own_tasks(policy, model)) or DEFAULT_TASK
    settings = {name: getattr(options, name) for name in _TRIAL_FLAGS.split()}
    trial = trial_for(policy, task, **settings)
    _check_effects(options, trial)
    progress = logging.getLogger(__name__).isEnabledFor(logging.INFO)
    about = {"model": model, "taught": policy.taught}
    if options.sweep:
        playing = partial(play, policy, render_mode=options.render_mode, progress=progress)
        played = sweep(options.sweep, trial, playing, options.plot, about, options.json)
        folder = log_folder(trial.suite, options.log_dir)
        for point, episodes in played.items() if options.tensorboard else ():
            log_evaluation(episodes, folder / point)
        return
    both = options.split is None
    episodes, evaluation = score_sides(policy, trial, both, options.render_mode, progress)
    if options.json:
        print(json.dumps({**about, **evaluation}))
    else:
        print(f"Model: {model}" + (" (taught)" if policy.taught else ""))
        print_scores(evaluation)
    if options.tensorboard:
        log_evaluation(episodes, log_folder(trial.suite, options.log_dir))


def _check_effects(options: Options, trial: Trial) -> None:
    """Refuse a flag that would change nothing."""
    if options.plot is not None and not options.sweep:
        raise InputError("plot needs something to plot against, as in --sweep mass=0.5,1,2")
    if not trial.suite.spec.fixed_goals and options.num_goals != OFFICIAL_GOALS:
        raise InputError(f"each episode of {trial.suite.name} has a new start; leave num_goals out")
