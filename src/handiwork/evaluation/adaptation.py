"""The official meta-learning protocol: on each goal, ten episodes to adapt, then three scored."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.errors import InputError
from handiwork.evaluation.trials import Step, Trial, outcomes, steps
from handiwork.files import Arrays
from handiwork.policy.adaptive import Agent, MetaPolicy
from handiwork.policy.interface import Carry, Policy
from handiwork.sim.actions import Actions, as_actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ACTION_SIZE

ADAPTATION_EPISODES = 10
SCORED_EPISODES = 3


class Acting(Policy):
    """Some agents as a policy, one for each environment. They are never told the task."""

    def __init__(self, agents: list[Agent], explore: bool = False) -> None:
        self.agents, self._explore = agents, explore

    def task_id(self, task: str | None) -> int:
        return 0

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> Any:
        return [(self.agents[env], obs[env].copy()) for env in envs]

    def step(self, carry: Carry, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        actions = [agent.act(one, self._explore) for agent, one in obs]
        rule = f"an agent's act() must give {ACTION_SIZE} numbers"
        if (array := as_actions(actions, rule)).shape != (len(obs), ACTION_SIZE):
            raise InputError(f"{rule}, not an array of shape {array.shape[1:]}")
        return carry, array


def fed_steps(
    acting: Acting,
    pool: Pool,
    obs: Floats,
    going: NDArray[np.bool_],
    *how: Any,
    limit: int | None = None,
) -> Iterator[Step]:
    """As `steps`, and each agent is fed its own. No success ever shows in what it is fed."""
    limit = min(limit or pool.settings.max_episode_steps, pool.settings.max_episode_steps)
    for count, step in zip(
        range(1, limit + 1), steps(acting, pool, obs, going, *how), strict=False
    ):
        for env in np.flatnonzero(step.going):
            played = obs[env].copy(), step.actions[env].copy(), float(step.rewards[env])
            acting.agents[env].feed(*played, step.next_obs[env].copy(), count == limit)
        obs = step.next_obs
        yield step


def adapting(policy: MetaPolicy, trial: Trial, pool: Pool, goals: Ints) -> Iterator[list[Agent]]:
    """A new agent for each goal: before any adaptation episode, and then after each."""
    agents = [policy.begin_trial(int(goal)) for goal in goals]
    yield agents
    for _ in range(ADAPTATION_EPISODES if policy.adaptation_steps else 0):
        acting, start = Acting(agents, explore=True), trial.begin(pool, goals)
        for _ in fed_steps(acting, pool, *start, None, limit=policy.adaptation_steps):
            pass
        yield agents


def score_goals(
    policy: MetaPolicy, trial: Trial, pool: Pool, goals: Ints, after_step: Callable[[], None]
) -> Arrays:
    """The scored episodes' `outcomes`, and with ``trial.curve`` one more after each adaptation.

    Each of those is played by a copy of the agent, so that none teaches it anything.
    """

    def scored(agents: list[Agent]) -> Floats:
        played = fed_steps(Acting(copy.deepcopy(agents)), pool, *trial.begin(pool, goals), 0)
        return outcomes(played, after_step)[:, : len(goals)]

    curve = []
    for count, agents in enumerate(adapting(policy, trial, pool, goals)):
        if trial.curve and count < ADAPTATION_EPISODES:
            curve.append(scored(agents))
    if policy.deterministic and not trial.varies:
        final = np.stack([scored(agents)] * SCORED_EPISODES, axis=2)
    else:
        final = np.stack([scored(agents) for _ in range(SCORED_EPISODES)], axis=2)
    results = {"outcomes": final.reshape(len(final), -1)}
    if trial.curve and policy.adaptation_steps:
        results["curve"] = np.stack([*curve, final.mean(axis=2)], axis=1)
    return results
