"""`train`: check the settings, set a run up, run the loop, and score the final policy."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from handiwork import cluster
from handiwork.algos import register
from handiwork.algos.interface import AlgoConfig
from handiwork.errors import InputError, check_names
from handiwork.evaluation.protocol import evaluate
from handiwork.evaluation.scores import Evaluation
from handiwork.extras import require
from handiwork.learn.rollouts import Collector
from handiwork.monitor import wandb
from handiwork.monitor.events import evaluation_scalars
from handiwork.monitor.server import Server
from handiwork.policy.interface import Policy
from handiwork.progress import Progress
from handiwork.run.checkpoints import Checkpoints
from handiwork.run.config_files import as_values
from handiwork.run.folder import RunFolder, default_path
from handiwork.run.journal import Journal
from handiwork.run.loop import Budget, Loop
from handiwork.run.resuming import check_same_run, saved_state, starting_policy
from handiwork.run.settings import RunSettings
from handiwork.sim.factory import make
from handiwork.sim.pool import Pool
from handiwork.sim.suites import Suite, find_suite


@dataclass(frozen=True)
class Run:
    """A finished run."""

    run_dir: Path
    policy: Policy
    env_steps: int
    seconds: float  # over all its starts, scoring included
    score: Evaluation | None
    held_out: Evaluation | None = None  # on an ML suite


def train(
    config: AlgoConfig, task: str | Sequence[str], *, progress: bool = True, **settings: Any
) -> Run:
    """Train a policy.

    Ctrl-C or SIGTERM saves a checkpoint, then raises `KeyboardInterrupt` or `SystemExit`.

    Args:
        config: The algorithm and its settings: such as a ``PPOConfig``.
        task: A task, a list of tasks, a suite or a Gymnasium id.
        progress: Show progress on standard error.
        settings: The run flags of ``handiwork train``, with ``_`` for ``-``: ``run_dir``,
            ``seed``, ``steps``, ``minutes``, ``resume``, ``model_path`` and so on. Unlike the
            command, this serves TensorBoard only with ``tensorboard=True``.
    """
    started = time.monotonic()
    if not isinstance(config, AlgoConfig):
        raise InputError(f"train() takes a config first, such as PPOConfig(), not {config!r}")
    register(type(config))
    check_names(settings, [field.name for field in fields(RunSettings)])
    suite = find_suite(task)
    run = RunSettings(**settings).resolved(config, suite)
    assert run.num_goals and run.tremble is not None
    if run.wandb_project:
        require("wandb", "wandb_project")
    if run.scheduler and (run.sim != "native" or not config.spreads(suite)):
        raise InputError(
            "scheduler spreads PPO's rollouts on the native simulator only, and a master's; leave "
            "it out, or give it to `handiwork sweep`"
        )
    path = run.run_dir or default_path(run.data_dir, config.name, suite, run.seed, run.resume)
    folder = RunFolder(path, run.resume)
    checkpoints = Checkpoints(folder.path, run.keep_last, run.keep_every)
    start = starting_policy(run.model_path, folder, checkpoints)
    config = config.resolved(suite, start)
    check_same_run(folder, suite, run, config, start)

    import jax  # a slow import, which bad settings should not wait for

    from handiwork.learn.devices import find_device, keep_compiled_code

    keep_compiled_code()
    with ExitStack() as stack:
        stack.enter_context(jax.default_device(find_device(run.device)))
        joined = stack.enter_context(cluster.joined(run.scheduler)) if run.scheduler else None
        server = None
        if run.tensorboard:
            server = stack.enter_context(closing(Server(folder.path, run.tensorboard_port)))
        pool = stack.enter_context(closing(_make_pool(suite, run, config, progress)))
        if start:
            start.on(pool)
        config.check(pool)
        collector = Collector(pool)
        collector.cluster = joined
        try:
            learner = config.learner(collector, run.seed, start)
        except MemoryError as error:
            raise InputError(
                f"these settings need more memory than there is ({error}); lower the size of the "
                "buffer, the network or the batch"
            ) from None
        stack.enter_context(folder.claim())
        state = saved_state(folder, checkpoints) or {}
        budget = Budget(run.steps, run.minutes, started - state.get("seconds", 0.0))

        values = as_values(suite, run, config)
        folder.begin(values, start, state["collector"]["env_steps"] if state else 0)
        remote = (
            wandb.WandbLog(run.wandb_project, folder.path, values) if run.wandb_project else None
        )
        journal = stack.enter_context(closing(Journal(folder, budget.seconds(), remote)))
        score = partial(evaluate, task=task, goal_seed=run.goal_seed, split="train")
        score = partial(score, threads=run.threads, tremble=run.tremble)
        with Progress(f"Training {config.name}", progress) as bar:
            bar.say(f"Writing to {folder.path}")
            if state:
                collector.restore(state.pop("collector"))
                learner.restore(state.pop("learner"))
                bar.say(f"Resuming from step {collector.env_steps:,}")
            if server and (address := server.address()):
                bar.say(f"TensorBoard is at {address}")
            cadence, goals = config.cadence(), run.num_goals
            assess = partial(score, episodes=run.eval_episodes, num_goals=goals, sim=run.sim)
            assess = partial(assess, max_steps=cadence.eval_steps, curve=False)
            loop = Loop(run, budget, collector, learner, assess, folder, journal, checkpoints, bar)
            loop.cadence, loop.iterations = cadence, state.get("iterations", 0)
            loop.bookkeeping_seconds = state.get("bookkeeping_seconds", 0.0)
            loop.run(resumed=bool(state))
        pool.close()

        policy = learner.policy()
        folder.save_policy(policy)
        result: dict[str, Any] = {name: values[name] for name in ("algorithm", "task", "seed")} | {
            "taught": policy.taught,
            "env_steps": collector.env_steps,
            "training_seconds": budget.seconds(),
            "bookkeeping_seconds": loop.bookkeeping_seconds,
            "best_checkpoint": checkpoints.best.relative_to(folder.path).as_posix(),
        }
        score = partial(score, policy, progress=progress)
        evaluation = score(episodes=config.scored_episodes(suite)) if run.score else None
        held_out = score(split="test") if run.score and suite.hides_goal else None
        if held_out:  # apart, so that no sweep ranks runs by it
            result["held_out"] = held_out
        if evaluation and not loop.evaluates:  # a curve of evaluations has its last point
            journal.show(collector.env_steps, evaluation_scalars(evaluation))
        seconds = budget.seconds()
        folder.save_result(result | {"seconds": seconds, "score": evaluation})
    return Run(folder.path, policy, collector.env_steps, seconds, evaluation, held_out)


def _make_pool(suite: Suite, run: RunSettings, config: AlgoConfig, progress: bool) -> Pool:
    assert config.envs_per_task and run.num_goals
    return make(
        suite,
        config.envs_per_task,
        seed=run.seed,
        goal_seed=run.goal_seed,
        num_goals=run.num_goals,
        max_episode_steps=config.episode_steps,
        threads=run.threads,
        sim=run.sim,
        reward_version=run.reward_version,
        progress=progress,
        vary=run.vary,
        tremble=run.tremble or 0.0,
    )
