"""The official meta-RL protocol: on each goal, ten episodes to adapt, then three that are scored.

No other module tests whether a policy is `Adaptive`.
"""

import copy
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from handiwork.evaluation.trials import Trial, running_totals, steps
from handiwork.files import Arrays
from handiwork.policy.adaptive import Adaptive
from handiwork.policy.interface import Carry, Policy
from handiwork.sim.pool import Floats, Ints, Pool

ADAPTATION_EPISODES = 10
SCORED_EPISODES = 3


def adapts(policy: Policy) -> bool:
    return isinstance(policy, Adaptive)


def adapted_carry(policy: Policy, trial: Trial, pool: Pool, goals: Ints) -> Carry:
    """The carry after all adaptation episodes, or None for a policy that does not adapt."""
    return deque(_adapting(policy, trial, pool, goals), maxlen=1).pop()


def score_goals(
    policy: Policy, trial: Trial, pool: Pool, goals: Ints, after_step: Callable[[], None]
) -> Arrays:
    """The scored episodes' totals, and with ``trial.curve`` those after each adaptation.

    A scored episode gets a copy of the carry, so that the policy learns nothing from it.
    """

    def scored(carry: Carry) -> Floats:
        played = steps(policy, pool, *trial.begin(pool, goals), 0, carry=copy.deepcopy(carry))
        for _, totals in running_totals(played):  # noqa: B007 (the last ones count)
            after_step()
        return np.vstack([totals[0] > 0, totals[1:]])[:, : len(goals)]

    assert isinstance(policy, Adaptive)
    curve = []
    for count, carry in enumerate(_adapting(policy, trial, pool, goals)):
        if trial.curve and policy.adaptation_steps and count < ADAPTATION_EPISODES:
            curve.append(scored(carry))
    if policy.deterministic and not trial.varies:
        final = np.stack([scored(carry)] * SCORED_EPISODES, axis=2)
    else:
        final = np.stack([scored(carry) for _ in range(SCORED_EPISODES)], axis=2)
    results = {"outcomes": final.reshape(len(final), -1)}
    if curve:
        results["curve"] = np.stack([*curve, final.mean(axis=2)], axis=1)
    return results


def _adapting(policy: Policy, trial: Trial, pool: Pool, goals: Ints) -> Iterator[Carry]:
    """The carry before any adaptation episode, and then after each."""
    if not isinstance(policy, Adaptive):
        yield None
        return
    carry = policy.trial_carry(np.resize(goals, pool.num_envs).tolist())
    yield carry
    rng, limit = np.random.default_rng(goals), policy.adaptation_steps
    for _ in range(ADAPTATION_EPISODES if limit else 0):
        start = trial.begin(pool, goals)
        for step in steps(policy, pool, *start, None, carry=carry, rng=rng, limit=limit):
            carry = step.carry
        yield carry
