"""`train`: check the settings, set a run up, run the loop, and score the final policy."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from handiwork.algos.interface import AlgoConfig
from handiwork.errors import MAX_SEED, InputError, check_integer, check_number
from handiwork.evaluation.protocol import evaluate
from handiwork.evaluation.scores import Evaluation
from handiwork.learn.rollouts import Collector
from handiwork.policy.interface import Policy
from handiwork.progress import Progress
from handiwork.run.folder import RunFolder, default_path
from handiwork.run.loop import Budget, run_loop
from handiwork.sim.factory import make
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, find_suite

MAX_STEPS = 10**12


@dataclass(frozen=True)
class Run:
    """A finished run."""

    run_dir: Path
    policy: Policy
    env_steps: int
    seconds: float  # scoring included
    score: Evaluation | None


def train(
    config: AlgoConfig,
    task: str | Sequence[str],
    *,
    run_dir: str | os.PathLike[str] | None = None,
    seed: int = 0,
    steps: float | None = None,
    minutes: float | None = None,
    goal_seed: int = OFFICIAL_GOAL_SEED,
    num_goals: int = OFFICIAL_GOALS,
    sim: str = "native",
    reward_version: str = "v2",
    threads: int | None = None,
    score: bool = True,
    progress: bool = True,
) -> Run:
    """Train a policy from scratch.

    Args:
        config: The algorithm and its settings, such as ``handiwork.PPOConfig()``.
        task: A task, a list of tasks or a suite.
        run_dir: A new or empty folder; by default a new one under ``runs/``.
        seed: The same seed and ``steps`` give the same run.
        steps: Environment steps over all tasks. With no budget given, the algorithm picks one.
        minutes: Wall-clock limit on training, before scoring.
        goal_seed: The benchmark's seed, which decides what the goals are.
        num_goals: Training goals per task.
        sim: The simulator to train on, ``"native"`` or ``"stock"``.
        reward_version: ``"v1"`` trains on the older rewards, with ``sim="stock"``.
        threads: Threads of the native simulator; by default one for each core.
        score: Score the final policy on the stock simulator, on 50 goals per task.
        progress: Show progress on standard error.
    """
    started = time.monotonic()
    if not isinstance(config, AlgoConfig):
        raise InputError(f"train() takes a config first, such as PPOConfig(), not {config!r}")
    suite = find_suite(task)
    config = config.resolved(len(suite.tasks))
    seed = check_integer("seed", seed, 0, MAX_SEED)
    if steps is None and minutes is None:
        steps = config.default_steps(len(suite.tasks))
    budget = Budget(
        steps=None if steps is None else check_integer("steps", steps, 1, MAX_STEPS),
        minutes=None if minutes is None else check_number("minutes", minutes, 0.0, above=True),
        started=started,
    )
    folder = RunFolder(default_path(config.name, suite.name, seed) if run_dir is None else run_dir)
    assert config.envs_per_task is not None

    pool = make(
        suite,
        config.envs_per_task,
        seed=seed,
        goal_seed=goal_seed,
        num_goals=num_goals,
        max_episode_steps=config.episode_steps,
        threads=threads,
        sim=sim,
        reward_version=reward_version,
        progress=progress,
    )
    with closing(pool):
        simulator = ("goal_seed", "num_goals", "sim", "reward_version")
        settings = {"algorithm": config.name, "task": suite.name, "seed": seed}
        folder.claim(
            settings
            | {"steps": budget.steps, "minutes": budget.minutes}
            | {name: getattr(pool.settings, name) for name in simulator}
            | {config.name: asdict(config)}  # type: ignore[call-overload]
        )
        if progress:
            print(f"Writing to {folder.path}", file=sys.stderr)
        with Progress(f"Training {config.name}", progress) as bar:
            collector = Collector(pool)
            learner = config.learner(collector, seed)
            run_loop(learner, collector, budget, folder, bar)

    policy = learner.policy()
    result = settings | {"env_steps": collector.env_steps, "training_seconds": budget.seconds()}
    evaluation = None
    if score:
        evaluation = evaluate(policy, task, goal_seed=goal_seed, split="train", progress=progress)
    seconds = budget.seconds()
    folder.save_result(result | {"seconds": seconds, "score": evaluation})
    return Run(folder.path, policy, collector.env_steps, seconds, evaluation)
