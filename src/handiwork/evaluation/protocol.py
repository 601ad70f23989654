"""The official protocol: deterministic actions, up to 500 steps, success at any step."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from handiwork.errors import InputError, check_choice
from handiwork.evaluation.scores import Episodes, Evaluation
from handiwork.evaluation.trials import Trial, steps
from handiwork.policy.interface import Policy
from handiwork.policy.loading import POLICY_FILE, load
from handiwork.policy.trained import TrainedPolicy
from handiwork.processes import in_processes
from handiwork.progress import Progress
from handiwork.sim.display import check_display
from handiwork.sim.factory import usable_cores
from handiwork.sim.pool import Floats
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS

_EPISODES_PER_PROCESS = 100  # fewer would not repay its start
_MAX_PROCESSES = 16


def evaluate(
    policy: Policy | str | os.PathLike[str],
    task: str | Sequence[str],
    *,
    episodes: int = OFFICIAL_GOALS,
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
) -> Evaluation:
    """Score a policy. As in the benchmark, an episode and its return end at the first success.

    Args:
        policy: A policy, or anything that `handiwork.load` takes.
        task: A task, a list of tasks, a suite, or a Gymnasium id, whose episodes run to their end.
        episodes: Episodes per task. Episode ``i`` plays goal ``i % num_goals``.
        max_steps: Cut episodes off here, instead of at the official limit.
        sim: ``"stock"`` or ``"native"``.
        goal_seed: The benchmark's seed; one not trained on gives unseen goals.
        num_goals: Goals per task.
        split: The side of an ML suite, by default the held-out one.
        threads: Cores to use; by default all.
        progress: Show progress on standard error.
        vary: What each episode draws anew, as for `handiwork.make`.
        frames: For a camera policy: ``"fast"``, or ``"stock"``, which take far longer.
        tremble: The chance that a step takes a random action instead of the policy's.
    """
    trial = Trial.checked(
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
    )
    return play(policy, trial, progress=progress).evaluation()


def play(
    policy: Policy | str | os.PathLike[str],
    trial: Trial,
    render_mode: str | None = None,
    progress: bool = False,
) -> Episodes:
    """The episodes behind `evaluate`. With ``render_mode="human"`` they play in a window."""
    shown = _wants_window(render_mode, trial.source)
    policy = policy if isinstance(policy, Policy) else load(policy)
    trial.admit(policy)
    tasks = trial.suite.tasks
    worth = len(tasks) * trial.episodes // _EPISODES_PER_PROCESS
    processes = min(trial.threads or usable_cores(), len(tasks), worth, _MAX_PROCESSES)
    results = np.zeros((len(tasks), 3, trial.episodes))
    with Progress(f"Scoring on the {trial.source} simulator", progress) as bar:
        if (
            trial.source == "stock"
            and isinstance(policy, TrainedPolicy)
            and processes > 1
            and not shown
        ):
            with tempfile.TemporaryDirectory() as folder:
                policy.save(Path(folder, POLICY_FILE))
                settings = vars(trial) | {"suite": trial.suite.name}
                jobs = [settings | {"model": folder, "task": name} for name in tasks]
                with closing(in_processes(f"{__name__}:_score_job", jobs, processes)) as finished:
                    for count, (index, result) in enumerate(finished, start=1):
                        results[index] = result
                        bar.update(count / len(tasks), tasks[index])
        else:
            for index, name in enumerate(tasks):

                def report(done: float, index: int = index) -> None:
                    bar.update((index + done) / len(tasks), tasks[index])

                results[index] = _score_task(policy, trial, name, shown, report)
    successes, returns, lengths = results.swapaxes(0, 1)
    return Episodes(
        trial.suite,
        trial.source,
        trial.goal_seed,
        trial.episodes if trial.varies else trial.distinct_goals,
        successes,
        returns,
        lengths,
        trial.vary,
        policy.frames and (trial.frames or policy.frames),
        trial.tremble,
    )


def _wants_window(render_mode: str | None, sim: str) -> bool:
    modes = ("human", "rgb_array")
    if render_mode is None or check_choice("render_mode", render_mode, modes) != "human":
        return False
    if sim not in ("stock", "ur5"):
        raise InputError("render_mode human shows UR5 scenes, and the stock simulator only")
    check_display("render_mode human")
    return True


def _score_job(job: dict[str, Any]) -> list[list[float]]:
    policy, task = load(job.pop("model")), job.pop("task")
    return _score_task(policy, Trial.checked(job.pop("suite"), **job), task).tolist()


def _score_task(
    policy: Policy,
    trial: Trial,
    task: str,
    shown: bool = False,
    report: Callable[[float], None] = lambda done: None,
) -> Floats:
    """Each episode's success, return and length, in three rows."""
    with closing(trial.pool(task, policy.side_by_side)) as pool:
        actor, batches, parts = trial.actor(policy, pool), trial.batches(pool.num_envs), []
        for episodes in batches:
            successes, returns, lengths = results = np.zeros((3, pool.num_envs))
            for step in steps(actor, pool, *trial.begin(pool, episodes), steps_after_success=0):
                np.maximum(successes, step.successes, out=successes)
                returns += step.going * step.rewards
                lengths += step.going
                if shown:
                    pool.show()
            parts.append(results[:, : len(episodes)])
            report(len(parts) / len(batches))
    results = np.hstack(parts)
    if not pool.reports_success:
        results[0] = np.nan
    return results
