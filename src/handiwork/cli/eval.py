"""``handiwork eval``."""

import json
import logging
import shlex
import shutil
import sys
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from typing import Annotated

import tyro

from handiwork.cli.eval_sweep import sweep
from handiwork.cli.flags import LogLevel, parse, set_log_level
from handiwork.cli.tables import print_scores
from handiwork.cli.tasks import list_tasks
from handiwork.compat import kinitro
from handiwork.errors import InputError
from handiwork.evaluation.adaptation import adapts
from handiwork.evaluation.protocol import Finished, play, trial_for
from handiwork.evaluation.protocols import load_protocol
from handiwork.evaluation.scores import Episodes
from handiwork.evaluation.trials import Trial
from handiwork.policy.function import FunctionPolicy
from handiwork.policy.interface import Policy
from handiwork.policy.loading import DEFAULT_MODEL, load, load_or_default
from handiwork.run.evaluation import episodes_in, score
from handiwork.run.evaluation_folder import EvaluationFolder
from handiwork.run.evaluator import DEFAULT_TASK, log_evaluation, log_folder
from handiwork.run.own_tasks import own_tasks
from handiwork.sim.arms import ArmFlags
from handiwork.sim.suites import OFFICIAL_GOALS, on_arm

_log = logging.getLogger(__name__)
_TRIAL_FLAGS = "episodes max_steps sim goal_seed num_goals split vary frames tremble curve"
_TRIAL_FLAGS += " protocol prompts batch_size threads"


@dataclass(frozen=True)
class Options(ArmFlags):
    """Score a policy: handiwork eval --task MT50 --model-path my.py:policy --protocol lerobot"""

    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """Tasks to score on: a task or its file, a list, a suite or a Gymnasium id. By default the
    model's own; or else reach-v3, or MT50 under a protocol other than the official one."""
    model_path: Annotated[tuple[str, ...], tyro.conf.arg(metavar="MODEL")] = ()
    """The policy to score: a policy file, a run or checkpoint folder, zoo:NAME, FILE.py:NAME,
    package.module:NAME, capnp://, openpi:// or evo1://HOST:PORT, expert or random. By default
    zoo:mt50. --sweep takes several, to compare them."""
    protocol: Annotated[str, tyro.conf.arg(metavar="NAME")] = "official"
    """Evaluation protocol: official, lerobot, evo1, rlinf or a FILE.toml. It fixes the camera,
    state values, step limit, settling steps, actions per query, episodes and goals."""
    prompts: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """Each task's sentence for a function or a served model, as JSON or JSON Lines."""
    batch_size: int | None = None
    """The most episodes that the policy is asked about at once. With 1, they play one by one."""
    threads: int | None = None
    """Cores for simulating and drawing; by default all."""
    videos: Annotated[str | None, tyro.conf.arg(metavar="DIR")] = None
    """Folder for a video of each failed episode."""
    run_dir: Annotated[str | None, tyro.conf.arg(metavar="DIR")] = None
    """Folder that keeps each finished episode and the result; by default a new one under runs/."""
    resume: bool = False
    """Go on from the episodes in --run-dir. Another policy, seed or protocol is refused."""
    same_policy: bool = False
    """With --resume: the policy acts as before, though its code or address has changed."""
    episodes: int | None = None
    """Episodes per task, by default the protocol's: officially 50, or 10 with stock frames. For a
    meta-learner they are trials, by default 40 or 45."""
    max_steps: int | None = None
    """Time limit of an episode, in steps. By default the protocol's."""
    sim: Annotated[str, tyro.conf.arg(metavar="{stock,native}")] = "stock"
    """Simulator: stock is the benchmark's own; native gives the same scores sooner."""
    goal_seed: int | None = None
    """Seed that draws the goals, by default the protocol's: officially 42. One that was not trained
    on gives unseen goals."""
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
    """Folder for the TensorBoard event file; by default that of --run-dir."""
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
    aside = redirect_stdout(sys.stderr) if options.json else nullcontext()  # what a model prints
    if len(options.model_path) > 1 and not options.sweep:
        raise InputError(
            f"--model-path has {len(options.model_path)} models, and only --sweep takes several; "
            "score each in turn, and set them side by side with `handiwork report`"
        )
    with aside:
        models = {name: load(name) for name in options.model_path}
        models = models or {DEFAULT_MODEL: load_or_default(None)}
    (model, policy), task = next(iter(models.items())), options.task
    if task is None:
        usual = DEFAULT_TASK if load_protocol(options.protocol).official else "MT50"
        task = (own_tasks(policy, model) if options.model_path else None) or usual
    task = on_arm(task, options.robot, options.control)
    settings = {name: getattr(options, name) for name in _TRIAL_FLAGS.split()}
    trial = trial_for(policy, task, **settings)
    _check_effects(options, trial)
    progress = _log.isEnabledFor(logging.INFO)
    if options.sweep:

        def playing(policy: Policy, point: Trial) -> Episodes:
            with aside:
                return play(policy, point, options.render_mode, progress)

        trials = {name: (one, trial_for(one, task, **settings)) for name, one in models.items()}
        played = sweep(options.sweep, trials, playing, options.plot, options.json)
        folder = log_folder(trial.suite, options.log_dir)
        for point, episodes in played.items() if options.tensorboard else ():
            log_evaluation(episodes, folder / point)
        return
    both = options.split is None
    finished = _finished(options, policy, trial)
    kept = finished.path if isinstance(finished, EvaluationFolder) else None
    try:
        with aside:
            episodes, evaluation = score(
                policy, model, trial, finished, both, options.videos, options.render_mode, progress
            )
    except BaseException as error:
        if kept and hasattr(error, "finished") and finished.outcomes:
            flags = f"--run-dir {shlex.quote(str(kept))} --resume"
            _log.warning(
                "finished episodes kept: %d. To go on, use %s", len(finished.outcomes), flags
            )
        elif kept and not (options.run_dir or finished.outcomes):
            with suppress(OSError):
                shutil.rmtree(kept)
                kept.parent.rmdir()  # only if it is empty
        raise
    if options.json:
        print(json.dumps({"model": model, "taught": policy.taught, **evaluation}))
    else:
        print(f"Model: {model}" + (" (taught)" if policy.taught else ""))
        print_scores(evaluation)
    if options.tensorboard:
        log_evaluation(episodes, log_folder(trial.suite, options.log_dir or kept))
    if kept:
        _log.info("the episodes and the result are in %s", kept)


def _finished(options: Options, policy: Policy, trial: Trial) -> Finished:
    """Unasked, episodes are kept for a function, and beside events that get a new folder anyway."""
    named = episodes_in(options.run_dir, options.resume, options.same_policy)
    usual = isinstance(policy, FunctionPolicy) or (options.tensorboard and not options.log_dir)
    if options.run_dir is not None or adapts(policy) or not usual:
        return named
    try:
        (path := log_folder(trial.suite, None)).mkdir(parents=True)
    except OSError as error:
        _log.warning("cannot keep the episodes in %s: %s", path, error.strerror)
        return named
    return EvaluationFolder(path)


def _check_effects(options: Options, trial: Trial) -> None:
    """Refuse a flag that would change nothing."""
    if options.plot is not None and not options.sweep:
        raise InputError("plot needs something to plot against, as in --sweep mass=0.5,1,2")
    if options.sweep and (options.videos or options.run_dir or options.resume):
        raise InputError("sweep keeps no episodes; leave videos, run_dir and resume out")
    if not trial.suite.spec.fixed_goals and options.num_goals != OFFICIAL_GOALS:
        raise InputError(f"each episode of {trial.suite.name} has a new start; leave num_goals out")
