"""The official protocol: deterministic actions, up to 500 steps, success at any step."""

import os
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from handiwork.errors import MAX_SEED, InputError, check_choice, check_integer
from handiwork.evaluation.scores import Evaluation, score
from handiwork.policy.interface import Policy
from handiwork.policy.loading import load
from handiwork.progress import Progress
from handiwork.sim.factory import MAX_GOALS, SIMULATORS, make
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import EPISODE_STEPS, OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, find_suite

MAX_EPISODES = 100_000
_NATIVE_BATCH = 10


def evaluate(
    policy: Policy | str | os.PathLike[str],
    task: str | Sequence[str],
    *,
    episodes: int = OFFICIAL_GOALS,
    sim: str = "stock",
    goal_seed: int = OFFICIAL_GOAL_SEED,
    num_goals: int = OFFICIAL_GOALS,
    split: str | None = None,
    progress: bool = False,
) -> Evaluation:
    """Score a policy. As in the benchmark, an episode and its return end at the first success.

    Args:
        policy: A policy, or anything that `handiwork.load` takes.
        task: A task, a list of tasks or a suite.
        episodes: Episodes per task. Episode ``i`` plays goal ``i % num_goals``.
        sim: ``"stock"`` or ``"native"``.
        goal_seed: The benchmark's seed; one not trained on gives unseen goals.
        num_goals: Goals per task.
        split: The side of an ML suite, by default the held-out one.
        progress: Show progress on standard error.
    """
    suite = find_suite(task)
    suite = find_suite(task, split or ("test" if suite.hides_goal else "train"))
    episodes = check_integer("episodes", episodes, 1, MAX_EPISODES)
    goal_seed = check_integer("goal_seed", goal_seed, 0, MAX_SEED)
    num_goals = min(check_integer("num_goals", num_goals, 1, MAX_GOALS), episodes)
    sim = check_choice("sim", sim, SIMULATORS)
    policy = policy if isinstance(policy, Policy) else load(policy)
    task_ids = [policy.task_id(name) for name in suite.tasks]
    if policy.hides_goal not in (None, suite.hides_goal):
        raise InputError(
            f"this policy learned with the goal {'hidden' if policy.hides_goal else 'shown'}, "
            f"unlike {suite.name}; only the ML suites hide it"
        )

    # One task at a time: no task then waits for another, and one stock model is in memory.
    batch = 1 if sim == "stock" else min(episodes, _NATIVE_BATCH)
    goals = np.arange(episodes) % num_goals
    successes, returns = np.zeros((2, len(suite.tasks), episodes))
    with Progress(f"Scoring on the {sim} simulator", progress) as bar:
        for index, name in enumerate(suite.tasks):
            pool = make(
                suite.only(name),
                batch,
                goal_seed=goal_seed,
                num_goals=num_goals,
                sim=sim,
                progress=False,
            )
            with closing(pool):
                for first in range(0, episodes, batch):
                    some = slice(first, min(first + batch, episodes))
                    played = _play(policy, task_ids[index], pool, goals[some])
                    successes[index, some], returns[index, some] = played
                    bar.update((index + some.stop / episodes) / len(suite.tasks), name)

    tasks = {name: score(successes[i], returns[i], num_goals) for i, name in enumerate(suite.tasks)}
    overall = score(successes, returns, num_goals * len(tasks))
    return Evaluation(**overall, tasks=tasks, suite=suite.name, sim=sim, goal_seed=goal_seed)


def _play(policy: Policy, task_id: int, pool: Pool, goals: Ints) -> tuple[Floats, Floats]:
    """One episode on each goal, side by side; return their successes and returns.

    Every episode counts, however long it takes: keeping the first to finish favours successes.
    """
    count = len(goals)
    obs, _ = pool.reset(options={"goals": np.resize(goals, pool.num_envs)})
    task_ids, carry = np.full(pool.num_envs, task_id), policy.initial_carry(pool.num_envs)
    successes, returns = np.zeros((2, count))
    for _ in range(EPISODE_STEPS):
        carry, actions = policy.step(carry, obs, task_ids)
        obs, rewards, _, _, info = pool.step(actions)
        returns += (1.0 - successes) * rewards[:count]
        successes = np.maximum(successes, info["success"][:count])
        if successes.all():
            break
    return successes, returns
