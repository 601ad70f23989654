"""`train`: check the settings, set a run up, run the loop, and score the final policy."""

import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import fields
from functools import partial
from typing import Any

from handiwork import cluster, registry
from handiwork.errors import InputError, check_names
from handiwork.evaluation.scores import Evaluation
from handiwork.extras import require
from handiwork.learn.algorithm import AlgoConfig
from handiwork.learn.collector import Collector, one_blas_thread
from handiwork.learn.official import OfficialCollector
from handiwork.monitor import wandb
from handiwork.monitor.events import evaluation_scalars
from handiwork.monitor.server import Server
from handiwork.policy.interface import Policy
from handiwork.policy.loading import load_trained
from handiwork.progress import Progress
from handiwork.run.checked import check_official, check_outputs, naming_users_line
from handiwork.run.evaluation import evaluate
from handiwork.run.job import Job, prepare
from handiwork.run.logger import MetricsLogger
from handiwork.run.loop import Budget, Loop
from handiwork.run.own_tasks import remember_task
from handiwork.run.result import Run, new_result
from handiwork.run.resuming import saved_state
from handiwork.run.scoring import final_scores
from handiwork.run.settings import RunSettings
from handiwork.run.signals import exiting_if_stuck
from handiwork.sim.arms import ArmFlags
from handiwork.sim.factory import make
from handiwork.sim.pool import Pool
from handiwork.sim.suites import Suite, find_suite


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
    registry.use_algorithm(type(config))
    check_names(
        settings, [field.name for kind in (RunSettings, ArmFlags) for field in fields(kind)]
    )
    arm = {field.name: settings.pop(field.name, None) for field in fields(ArmFlags)}
    run = RunSettings(**settings)
    suite = find_suite(task, sequence=run.sequence, **arm)
    if run.wandb_project:
        require("wandb", "wandb_project")
    if run.scheduler and (run.sim != "native" or not config.spreads(suite)):
        raise InputError(
            "scheduler spreads PPO's rollouts on the native simulator only, and a master's; leave "
            "it out, or give it to `handiwork sweep`"
        )
    own = type(config).__module__.partition(".")[0] != "handiwork"
    with exiting_if_stuck(signal.SIGTERM), naming_users_line() if own else nullcontext():
        job = prepare(suite, run, config)
        if not run.in_sequence(suite):
            return _train(job, started, progress)
        from handiwork.run.sequence import train_in_sequence  # loads JAX

        return train_in_sequence(job, lambda own: _train(own, time.monotonic(), progress), started)


def _train(job: Job, started: float, progress: bool) -> Run:
    import jax  # a slow import, which bad settings should not wait for

    from handiwork.learn.devices import find_device, keep_compiled_code

    suite, run, config, folder = job.suite, job.run, job.config, job.folder
    keep_compiled_code()
    with ExitStack() as stack:
        stack.enter_context(jax.default_device(find_device(run.device)))
        joined = stack.enter_context(cluster.joined(run.scheduler)) if run.scheduler else None
        server = None
        if run.tensorboard:
            server = stack.enter_context(closing(Server(folder.path, run.tensorboard_port)))
        pool = stack.enter_context(closing(_make_pool(suite, run, config, progress)))
        if run.eval_vary:  # a bad one is refused now, and not after training
            goals: Any = {"num_goals": run.num_goals, "goal_seed": run.goal_seed}
            make(suite, vary=run.eval_vary, **goals).close()
        if job.start:
            job.start.on(pool)
        if pool.choices and not config.discrete:
            raise InputError(
                f"{config.name} needs continuous actions, and {suite.name} has discrete ones; "
                "use ppo"
            )
        config.check(pool)
        pool.hide_frames()
        collector = Collector(pool, joined)
        given: Any = OfficialCollector(collector) if run.protocol else collector
        try:
            with one_blas_thread():
                learner = config.learner(given, run.seed, job.start)
        except MemoryError as error:
            raise InputError(
                f"these settings need more memory than there is ({error}); lower the size of the "
                "buffer, the network or the batch"
            ) from None
        check_outputs(learner, collector)
        if run.protocol:
            check_official(learner)
        if run.until and not pool.reports_success:
            raise InputError(f"until needs a success rate, and {suite.name} reports no success")
        stack.enter_context(folder.claim())
        state = saved_state(folder, job.checkpoints, job.record) or {}
        budget = Budget(run.steps, run.minutes, started - state.get("seconds", 0.0))
        env_steps = state["collector"]["env_steps"] if state else 0
        reached = state.get("reached")
        spent = bool(state) and (budget.spent(env_steps) == 1.0 or run.stops_at(reached))
        result = job.begin(env_steps, spent, bool(learner.policy().taught))
        remember_task(suite)

        remote = None
        if run.wandb_project:
            remote = wandb.WandbLog(run.wandb_project, folder.path, job.record.shown())
        logger = stack.enter_context(closing(MetricsLogger(folder, budget.seconds(), remote)))
        with Progress(f"Training {config.name}", progress) as bar:
            for line in *job.description(), f"Writing to {folder.path}":
                bar.say(line)
            if state:
                collector.restore(state.pop("collector"))
                learner.restore(state.pop("learner"))
                what = "The budget is spent at" if spent else "Resuming from"
                bar.say(f"{what} step {env_steps:,}")
            if server and (address := server.address()):
                bar.say(f"TensorBoard is at {address}")
            assess = partial(_assess, job)
            loop = Loop(
                run, budget, collector, learner, assess, folder, logger, job.checkpoints, bar
            )
            loop.cadence, loop.iterations = config.cadence(), state.get("iterations", 0)
            loop.bookkeeping_seconds = state.get("bookkeeping_seconds", 0.0)
            loop.reached = reached
            if not spent:
                loop.run()
        pool.close()
        return _finish(job, loop, result, progress)


def _finish(job: Job, loop: Loop, stored: dict[str, Any], progress: bool) -> Run:
    """Score the final policy, and write the result. A ``stored`` one gains only what it lacks."""
    folder, policy, env_steps = job.folder, loop.policy(), loop.collector.env_steps
    if not (result := stored):
        earlier: dict[str, Evaluation] = {}
        if job.earlier:
            from handiwork.run.continual import keeping_earlier  # loads JAX

            with Progress("Adding the starting policy's tasks", progress):
                policy, earlier = keeping_earlier(job, policy)
        folder.save_policy(policy)
        result = new_result(job, policy, env_steps, loop.budget.seconds()) | {
            "diverged_episodes": loop.collector.diverged,
            "bookkeeping_seconds": loop.bookkeeping_seconds,
            "best_checkpoint": job.checkpoints.best.relative_to(folder.path).as_posix(),
        }
        result |= {"earlier_tasks": earlier} if earlier else {}
    elif job.earlier:  # the learner's own lacks them
        policy = load_trained(folder.path, "go on with")
    if job.run.score and not result["score"]:
        result = {**result, **final_scores(policy, job.suite, job.run, job.config, progress)}
    if result["score"] and not loop.evaluates:  # a curve of evaluations has its last point
        loop.logger.show(env_steps, evaluation_scalars(result["score"]))
    if result is not stored:
        folder.save_result(result := result | {"seconds": loop.budget.seconds()})
    return Run.of(folder.path, policy, result)


def _assess(job: Job, policy: Policy, episodes: int) -> Evaluation:
    """An evaluation in training: on exact physics, with the run's frames, goals and variation."""
    run = job.run
    assert run.num_goals and run.tremble is not None
    return evaluate(
        policy,
        job.suite.name,
        episodes=episodes,
        max_steps=job.config.cadence().eval_steps,
        sim=run.sim,
        goal_seed=run.goal_seed,
        num_goals=run.num_goals,
        split="train",
        threads=run.threads,
        vary=run.scored_vary,
        frames=policy.frames,
        tremble=run.tremble,
        curve=False,
    )


def _make_pool(suite: Suite, run: RunSettings, config: AlgoConfig, progress: bool) -> Pool:
    assert config.envs_per_task and run.num_goals and run.goal_seed is not None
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
        camera=config.observed_camera(),
        physics=run.physics or "exact",
        reward=config.learned_reward(),
    )
