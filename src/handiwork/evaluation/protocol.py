"""The official protocol: deterministic actions, up to 500 steps, success at any step."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from handiwork import registry
from handiwork.errors import InputError, check_choice
from handiwork.evaluation.adaptation import adapts, score_goals
from handiwork.evaluation.protocols import Protocol
from handiwork.evaluation.scores import Episodes, Evaluation
from handiwork.evaluation.trials import Tasks, Trial
from handiwork.files import Arrays
from handiwork.policy.interface import Policy
from handiwork.policy.loading import POLICY_FILE, load
from handiwork.processes import in_processes
from handiwork.progress import Progress
from handiwork.sim.abilities import HasWindow, require
from handiwork.sim.cameras import MODES
from handiwork.sim.display import check_display
from handiwork.sim.factory import usable_cores
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, find_suite

_EPISODES_PER_PROCESS = 100  # fewer would not repay its start
_SLOWER = 10  # times, at least, is an episode with adaptation or stock frames
_MAX_PROCESSES = 16
_RENDER_MODES = ("human", "rgb_array")
_STOCK_FRAME_EPISODES = 10  # a frame takes a tenth of a second without a GPU


def evaluate(
    policy: Policy | str | os.PathLike[str],
    task: Tasks,
    *,
    episodes: int | None = None,
    max_steps: int | None = None,
    sim: str = "stock",
    goal_seed: int = OFFICIAL_GOAL_SEED,
    num_goals: int = OFFICIAL_GOALS,
    split: str | None = None,
    threads: int | None = None,
    progress: bool = False,
    vary: Mapping[str, Any] | Sequence[str] | None = None,
    frames: str | None = None,
    tremble: float = 0.0,
    curve: bool = True,
) -> Evaluation:
    """Score a policy. As in the benchmark, an episode and its return end at the first success.

    Args:
        policy: A policy, or anything that `handiwork.load` takes.
        task: A task, a list of tasks, a suite, or a Gymnasium id, whose episodes run to their end.
        episodes: Episodes per task, by default 50. Episode ``i`` plays goal ``i % num_goals``.
            For a meta-learner they are trials, by default 40, or 45 in ML45. With stock frames
            the default is 10.
        max_steps: Cut episodes off here, instead of at the official limit.
        sim: ``"stock"`` or ``"native"``.
        goal_seed: The benchmark's seed; one not trained on gives unseen goals.
        num_goals: Goals per task.
        split: The side of an ML suite, by default the held-out one. A meta-learner then gets
            the other one too, under ``"training"``.
        threads: Cores to use; by default all.
        progress: Show progress on standard error.
        vary: Domain randomization, as for `handiwork.make`.
        frames: For a camera policy: ``"stock"``, or ``"fast"``, which are not the benchmark's.
        tremble: The probability that a step takes a random action instead of the policy's.
        curve: Also score a meta-learner after each adaptation episode.
    """
    policy = policy if isinstance(policy, Policy) else load(policy)
    trial = trial_for(
        policy,
        task,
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
    )
    return score_sides(policy, trial, split is None, progress=progress)[1]


def trial_for(
    policy: Policy, task: Tasks, episodes: int | None = None, frames: str | None = None, **rest: Any
) -> Trial:
    """As `Trial.checked`, with the default number of episodes for this policy."""
    usual = find_suite(task).official_trials if adapts(policy) else OFFICIAL_GOALS
    if policy.frames and check_choice("frames", frames or "stock", MODES) == "stock":
        usual = _STOCK_FRAME_EPISODES
    episodes = usual if episodes is None else episodes
    return Trial.checked(task, episodes=episodes, frames=frames, **rest)


def score_sides(
    policy: Policy, trial: Trial, both: bool, render_mode: str | None = None, progress: bool = False
) -> tuple[Episodes, Evaluation]:
    """The episodes and their score. With ``both``, that has a meta-learner's training side too."""
    episodes = play(policy, trial, render_mode, progress)
    evaluation = episodes.evaluation()
    if both and adapts(policy):
        training = play(policy, trial.training_side(), render_mode, progress)
        evaluation["training"] = training.evaluation()
    return episodes, evaluation


def play(
    policy: Policy, trial: Trial, render_mode: str | None = None, progress: bool = False
) -> Episodes:
    """The episodes behind `evaluate`. With ``render_mode="human"`` they play in a window."""
    shown = _wants_window(render_mode, trial.source)
    if policy.frames and not trial.frames:
        trial = replace(trial, frames="stock")
    trial.admit(policy)
    tasks = trial.suite.tasks
    each = _SLOWER if adapts(policy) or trial.frames == "stock" else 1
    worth = len(tasks) * trial.episodes * each // _EPISODES_PER_PROCESS
    processes = min(trial.threads or usable_cores(), len(tasks), worth, _MAX_PROCESSES)
    stock = "stock" in (trial.source, trial.frames)
    results: list[Any] = [None] * len(tasks)
    with Progress(f"Scoring on the {trial.source} simulator", progress) as bar:
        if stock and processes > 1 and not shown and _workers_can_load(policy):
            with tempfile.TemporaryDirectory() as folder:
                policy.save(Path(folder, POLICY_FILE))
                model = {"model": folder, "module": type(policy).__module__}
                settings = trial.settings() | {"suite": trial.suite.name} | model
                settings["protocol"] = asdict(trial.protocol)
                jobs = [settings | {"task": name} for name in tasks]
                with closing(in_processes(f"{__name__}:_score_job", jobs, processes)) as finished:
                    for count, (index, result) in enumerate(finished, start=1):
                        results[index] = result
                        bar.update(count / len(tasks), tasks[index])
        else:
            for index, name in enumerate(tasks):

                def report(done: float, index: int = index) -> None:
                    bar.update((index + done) / len(tasks), tasks[index])

                results[index] = _score_task(policy, trial, name, shown, report)
    found = {name: np.array([own[name] for own in results]) for name in results[0]}
    successes, returns, lengths, after_success = found["outcomes"].swapaxes(0, 1)
    ends = trial.source != "gymnasium" or bool((successes > 0).any() and not after_success.any())
    frames = policy.frames and (trial.frames or policy.frames)  # a served agent shows it only now
    curves = found["curve"][:, :3].mean(axis=3) if "curve" in found else None
    return Episodes(replace(trial, frames=frames), successes, returns, lengths, ends, curves)


def _wants_window(render_mode: str | None, sim: str) -> bool:
    if render_mode is None or check_choice("render_mode", render_mode, _RENDER_MODES) != "human":
        return False
    if sim not in ("stock", "ur5"):
        raise InputError("render_mode human shows UR5 scenes, and the stock simulator only")
    check_display("render_mode human")
    return True


def _workers_can_load(policy: Policy) -> bool:
    """Whether a new process gets this very class from the policy's file, by importing a module."""
    kind = type(policy)
    if kind not in registry.policy_kinds.values() or "<locals>" in kind.__qualname__:
        return False
    spec = getattr(sys.modules.get(kind.__module__), "__spec__", None)
    # A module that scores while it is being imported would do so again in each worker.
    if not spec or kind.__module__ == "__main__" or getattr(spec, "_initializing", False):
        return False
    package = kind.__module__.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def _score_job(job: dict[str, Any]) -> dict[str, Any]:
    registry.load_plugin(job.pop("module"))
    policy, task = load(job.pop("model")), job.pop("task")
    job["protocol"] = Protocol.from_values(job["protocol"])
    results = _score_task(policy, Trial.checked(job.pop("suite"), **job), task)
    return {name: array.tolist() for name, array in results.items()}


def _score_task(
    policy: Policy,
    trial: Trial,
    task: str,
    shown: bool = False,
    report: Callable[[float], None] = lambda done: None,
) -> Arrays:
    """The episodes' `outcomes`, and any curve of them."""
    with closing(trial.pool(task, policy.side_by_side)) as pool:
        actor, batches, parts = trial.actor(policy, pool), trial.batches(pool.num_envs), []
        after_step = require(pool, HasWindow).show if shown else lambda: None
        for episodes in batches:
            parts.append(score_goals(actor, trial, pool, episodes, after_step))
            report(len(parts) / len(batches))
    results = {name: np.concatenate([own[name] for own in parts], axis=-1) for name in parts[0]}
    if not pool.reports_success:
        results["outcomes"][0] = np.nan
    return results
