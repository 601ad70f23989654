"""Adaptive task sampling: more environments and batch rows for the tasks that still fail."""

import numpy as np

from handiwork.sim.pool import Floats, Ints


def shares(total: int, success_rates: Floats, solved_share: float) -> Ints:
    """Split ``total`` between the tasks, giving each at least one.

    A task that always succeeds weighs ``solved_share`` as much as one that never does.
    """
    weights = 1.0 - (1.0 - solved_share) * success_rates
    edges = np.rint((total - len(weights)) * np.cumsum(weights) / weights.sum()).astype(np.int64)
    return 1 + np.diff(edges, prepend=0)


def allocate(current: Ints, success_rates: Floats, solved_share: float) -> Ints:
    """A task for each environment, with more environments for the tasks that still fail.

    As few environments as possible move.
    """
    missing = shares(len(current), success_rates, solved_share)
    moving = []
    for env, task in enumerate(current):
        if missing[task]:
            missing[task] -= 1
        else:
            moving.append(env)
    task_ids = current.copy()
    task_ids[moving] = np.repeat(np.arange(len(missing)), missing)
    return task_ids
