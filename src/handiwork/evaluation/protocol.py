"""The official protocol: deterministic actions, up to 500 steps, success at any step."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from handiwork.errors import MAX_SEED, InputError, check_choice, check_integer
from handiwork.evaluation.scores import Episodes, Evaluation
from handiwork.policy.interface import Policy
from handiwork.policy.loading import load
from handiwork.progress import Progress
from handiwork.sim.factory import MAX_GOALS, SIMULATORS, make
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import OFFICIAL_GOAL_SEED, OFFICIAL_GOALS, find_suite

MAX_EPISODES = 100_000
_BATCH = 10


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
    progress: bool = False,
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
        progress: Show progress on standard error.
    """
    return play(
        policy,
        task,
        episodes=episodes,
        max_steps=max_steps,
        sim=sim,
        goal_seed=goal_seed,
        num_goals=num_goals,
        split=split,
        progress=progress,
    ).evaluation()


def play(
    policy: Policy | str | os.PathLike[str],
    task: str | Sequence[str],
    *,
    episodes: int,
    goal_seed: int,
    max_steps: int | None = None,
    sim: str = "stock",
    num_goals: int = OFFICIAL_GOALS,
    split: str | None = None,
    render_mode: str | None = None,
    progress: bool = False,
) -> Episodes:
    """The episodes behind `evaluate`. With ``render_mode="human"`` they play in a window."""
    suite = find_suite(task)
    suite = find_suite(task, split or ("test" if suite.hides_goal else "train"))
    episodes = check_integer("episodes", episodes, 1, MAX_EPISODES)
    max_steps = suite.episode_steps if max_steps is None else max_steps
    max_steps = check_integer("the episode's step limit", max_steps, 1, suite.longest_episode)
    goal_seed = check_integer("goal_seed", goal_seed, 0, MAX_SEED)
    num_goals = min(check_integer("num_goals", num_goals, 1, MAX_GOALS), episodes)
    sim = check_choice("sim", sim, SIMULATORS)
    source = "gymnasium" if suite.gymnasium else sim
    shown = _wants_window(render_mode, source)
    policy = policy if isinstance(policy, Policy) else load(policy)
    task_ids = [policy.task_id(name) for name in suite.tasks]
    if policy.hides_goal not in (None, suite.hides_goal):
        raise InputError(
            f"this policy learned with the goal {'hidden' if policy.hides_goal else 'shown'}, "
            f"unlike {suite.name}; only the ML suites hide it"
        )

    # One task at a time: no task then waits for another, and one stock model is in memory.
    batch = 1 if source == "stock" else min(episodes, _BATCH)
    distinct = episodes if suite.gymnasium else num_goals
    goals = np.arange(episodes) % distinct
    results = np.zeros((3, len(suite.tasks), episodes))
    with Progress(f"Scoring on the {source} simulator", progress) as bar:
        for index, name in enumerate(suite.tasks):
            pool = make(
                suite.only(name),
                batch,
                goal_seed=goal_seed,
                num_goals=num_goals,
                max_episode_steps=max_steps,
                threads=1 if suite.gymnasium else None,  # starting processes would take longer
                sim=sim,
                progress=False,
            )
            with closing(pool):
                actor = policy.on(pool)
                for first in range(0, episodes, batch):
                    some = slice(first, min(first + batch, episodes))
                    results[:, index, some] = _play(
                        actor, task_ids[index], pool, goals[some], shown
                    )
                    bar.update((index + some.stop / episodes) / len(suite.tasks), name)
            if not pool.reports_success:
                results[0, index] = np.nan
    return Episodes(suite, source, goal_seed, distinct, *results)


def _wants_window(render_mode: str | None, sim: str) -> bool:
    modes = ("human", "rgb_array")
    if render_mode is None or check_choice("render_mode", render_mode, modes) != "human":
        return False
    if sim != "stock":
        raise InputError("render_mode human shows Meta-World tasks on the stock simulator only")
    # GLFW ends the process when it finds no display.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError("render_mode human needs a display, and none is set; leave it out")
    return True


def _play(policy: Policy, task_id: int, pool: Pool, goals: Ints, shown: bool) -> Floats:
    """One episode on each goal, side by side; return their successes, returns and lengths.

    Every episode counts, however long it takes: keeping the first to finish favours successes.
    """
    obs, _ = pool.reset(options={"goals": np.resize(goals, pool.num_envs)})
    task_ids, carry = np.full(pool.num_envs, task_id), policy.initial_carry(pool.num_envs)
    successes, returns, lengths = results = np.zeros((3, pool.num_envs))
    going = np.arange(pool.num_envs) < len(goals)
    while going.any():
        carry, actions = policy.step(carry, obs, task_ids)
        obs, rewards, terminated, truncated, info = pool.step(actions)
        np.maximum(successes, going * info.get("success", 0.0), out=successes)
        returns += going * rewards
        lengths += going
        going &= ~(terminated | truncated)
        if not pool.settings.suite.gymnasium:
            going &= successes == 0
        if shown:
            pool.render()
    return results[:, : len(goals)]
