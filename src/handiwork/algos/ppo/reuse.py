"""Policy reuse between tasks (Fernández and Veloso, AAMAS 2006), to get a task off a plateau.

Some rewards fall before they rise: stick-push pays less for closing the fingers than for holding
them open, until the stick is off the table. PPO then unlearns the grasp, for good. Yet the same
network often solves the task when it is given another task's one-hot. So a failing task now and
then tries the solved tasks' one-hots, and starts afresh from one that does clearly better.
"""

import numpy as np

from handiwork.learn.collector import Collector
from handiwork.learn.wrappers import REWARDS
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.actions import scale_actions
from handiwork.sim.pool import Floats, Ints

FAILING, _SOLVED = 0.1, 0.5  # success rates in training
_STEPS = 99  # of a trial episode
_FINALISTS, _FINAL_EPISODES = 2, 5


def better_tasks(
    collector: Collector, policy: NetworkPolicy, reward: str, repeat: int, rng: np.random.Generator
) -> dict[int, int]:
    """For some of the failing tasks, a task whose policy earns more on it and succeeds more."""
    pool, rates = collector.pool, collector.success_rates()
    known = np.array([len(episodes) > 0 for episodes in collector.recent])
    solved = rng.permutation(np.flatnonzero(rates >= _SOLVED))[: pool.num_envs]
    room = pool.num_envs // max(len(solved), (_FINALISTS + 1) * _FINAL_EPISODES)
    failing = rng.permutation(np.flatnonzero(known & (rates < FAILING)))[:room]
    if not len(solved) or not len(failing):
        return {}

    def trial(acting: Ints, episodes: int) -> Floats:
        """Mean returns and successes, where ``acting`` has a row of tasks for each failing one."""
        played = np.repeat(failing, acting.shape[1] * episodes)
        found = _play(collector, policy, played, acting.repeat(episodes), reward, repeat, rng)
        return found.reshape(2, *acting.shape, episodes).mean(axis=3)

    saved = pool.snapshot()
    best = np.argsort(-trial(np.tile(solved, (len(failing), 1)), 1)[0])[:, :_FINALISTS]
    finalists = np.column_stack([failing, solved[best]])
    returns, successes = trial(finalists, _FINAL_EPISODES)
    pool.restore(saved)
    # A higher return alone is often luck, or another plateau.
    returns[:, 1:][successes[:, 1:] <= successes[:, :1]] = -np.inf
    winners = finalists[np.arange(len(failing)), returns.argmax(axis=1)]
    return {int(t): int(w) for t, w in zip(failing, winners, strict=True) if t != w}


def _play(
    collector: Collector,
    policy: NetworkPolicy,
    played: Ints,
    acting: Ints,
    reward: str,
    repeat: int,
    rng: np.random.Generator,
) -> Floats:
    """The returns and successes of episodes on the tasks ``played``, as two rows."""
    pool, count = collector.pool, len(played)
    pool.assign_tasks(np.resize(played, pool.num_envs))
    obs, _ = pool.reset()
    going, paid = np.arange(pool.num_envs) < count, np.zeros(pool.num_envs)
    solved = np.zeros(pool.num_envs, bool)
    actions = np.zeros((pool.num_envs, pool.sizes[1]), np.float32)
    for step in range(min(_STEPS, pool.settings.max_episode_steps)):
        pool.pause(~going)
        if step % repeat == 0:
            drawn = policy.noisy(obs[:count], acting, rng)
            actions[:count] = scale_actions(drawn, pool.action_bounds, policy.squash)
        obs, rewards, terminated, truncated, info = pool.step(actions)
        paid += going * REWARDS[reward](rewards, info["success"] > 0)
        solved |= going & (info["success"] > 0)
        collector.env_steps += int(going.sum())  # trials count towards the budget
        going &= ~(terminated | truncated)
    return np.array([paid, solved])[:, :count]
