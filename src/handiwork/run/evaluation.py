"""`evaluate`: scoring, with the folder that keeps its episodes and the videos of its failures."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from handiwork.data.prompts import PromptsLike
from handiwork.errors import InputError
from handiwork.evaluation.adaptation import adapts
from handiwork.evaluation.protocol import Finished, score_sides, trial_for
from handiwork.evaluation.protocols import ProtocolLike
from handiwork.evaluation.scores import Episodes, Evaluation
from handiwork.evaluation.trials import Tasks, Trial
from handiwork.extras import require
from handiwork.files import user_path
from handiwork.policy.interface import Policy
from handiwork.policy.loading import Model, load
from handiwork.run.evaluation_folder import EvaluationFolder
from handiwork.settings import Location
from handiwork.sim.suites import OFFICIAL_GOALS, on_arm
from handiwork.videos.failures import film_failures
from handiwork.videos.renderer import import_mujoco


def evaluate(
    policy: Model,
    task: Tasks,
    *,
    protocol: ProtocolLike = "official",
    robot: str | os.PathLike[str] | None = None,
    control: str | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    sim: str = "stock",
    goal_seed: int | None = None,
    num_goals: int = OFFICIAL_GOALS,
    split: str | None = None,
    threads: int | None = None,
    progress: bool = False,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    frames: str | None = None,
    tremble: float = 0.0,
    curve: bool = True,
    prompts: PromptsLike | None = None,
    batch_size: int | None = None,
    videos: str | os.PathLike[str] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    same_policy: bool = False,
) -> Evaluation:
    """Score a policy. As in the benchmark, an episode and its return end at the first success.

    Args:
        policy: A policy, a function, or anything else that `handiwork.load` takes.
        task: A task, a list of tasks, a suite, or a Gymnasium id, whose episodes run to their end.
        protocol: ``"official"``, ``"lerobot"``, ``"evo1"``, ``"rlinf"`` or a ``.toml`` file.
        robot: The arm, as for `handiwork.make`.
        control: The control mode, as for `handiwork.make`.
        episodes: Episodes per task, by default the protocol's. The official one has 50, or 10 for
            a camera policy with stock frames. A meta-learner has 40 trials, or 45 in ML45.
        max_steps: Cut episodes off here, instead of at the protocol's limit.
        sim: ``"stock"`` or ``"native"``.
        goal_seed: By default the protocol's seed; one not trained on gives unseen goals.
        num_goals: Goals per task.
        split: The side of an ML suite, by default the held-out one. A meta-learner then gets
            the other one too, under ``"training"``.
        threads: Cores to use; by default all.
        progress: Show progress on standard error.
        vary: Domain randomization, as for `handiwork.make`.
        frames: For a camera policy: ``"stock"``, or ``"fast"``, which are not the benchmark's.
        tremble: The probability that a step takes a random action instead of the policy's.
        curve: Also score a meta-learner after each adaptation episode.
        prompts: A function's sentences: a mapping from tasks, or a JSON or JSON Lines file.
        batch_size: The most episodes that the policy is asked about at once.
        videos: A folder for a video of each failed episode.
        run_dir: A folder that keeps each episode as it ends, and the result.
        resume: Go on from the episodes in ``run_dir``, if the policy and the settings are theirs.
        same_policy: With ``resume``, take the policy for the same one even if its code changed.

    An exception from the episodes has those that had ended as ``finished``, a list of dicts.
    """
    model, policy = policy, load(policy)
    trial = trial_for(
        policy,
        on_arm(task, robot, control),
        protocol=protocol,
        episodes=episodes,
        max_steps=max_steps,
        sim=sim,
        goal_seed=goal_seed,
        num_goals=num_goals,
        split=split,
        threads=threads,
        vary=vary,
        frames=frames,
        tremble=tremble,
        curve=bool(curve),
        prompts=prompts,
        batch_size=batch_size,
    )
    finished = episodes_in(run_dir, resume, same_policy)
    return score(policy, model, trial, finished, split is None, videos, progress=progress)[1]


def episodes_in(
    run_dir: str | os.PathLike[str] | None, resume: bool, same_policy: bool
) -> Finished:
    if same_policy and not resume:
        raise InputError("--same-policy goes with --resume")
    if run_dir is not None:
        return EvaluationFolder(Location().check("run_dir", run_dir), resume, same_policy)
    if resume:
        raise InputError("--resume needs the evaluation's folder, as --run-dir DIR")
    return Finished()


def score(
    policy: Policy,
    model: object,
    trial: Trial,
    finished: Finished,
    both: bool,
    videos: str | os.PathLike[str] | None,
    render_mode: str | None = None,
    progress: bool = False,
) -> tuple[Episodes, Evaluation]:
    """`score_sides`, kept and filmed. ``model`` is what ``policy`` was loaded from."""
    folder = finished if isinstance(finished, EvaluationFolder) else None
    if adapts(policy) and (folder or videos is not None):
        raise InputError("a meta-learner's trials are not kept; leave run_dir and videos out")
    if trial.protocol.camera or videos is not None:
        import_mujoco()
    trial.admit(policy)
    if videos is not None:
        require("mp4", "keeping videos")
        if trial.tremble:
            raise InputError("videos replay the policy's actions, without tremble; leave one out")
        finished.kept_actions = trial.max_steps
    with ExitStack() as stack:
        if folder:
            stack.enter_context(folder.claim(policy, model, trial))
        films = None if videos is None else _video_folder(videos)
        try:
            episodes, evaluation = score_sides(policy, trial, both, render_mode, progress, finished)
        except BaseException as error:
            vars(error)["finished"] = [own._asdict() for own in finished.outcomes.values()]
            raise
        if folder:
            name = (
                os.fspath(model)
                if isinstance(model, str | os.PathLike)
                else getattr(policy, "name", None)
            )
            folder.save_result({"model": name and str(name), "taught": policy.taught, **evaluation})
    if films:
        film_failures(trial, finished.outcomes.values(), films, progress)
    return episodes, evaluation


def _video_folder(videos: str | os.PathLike[str]) -> Path:
    """Refuse now what would otherwise fail after hours."""
    path = user_path(Location().check("videos", videos))
    try:
        path.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path).close()
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror}") from None
    return path
