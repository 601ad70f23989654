"""Sharing a pool's environments between tasks."""

import numpy as np

from handiwork.sim.pool import Floats, Ints


def allocate(current: Ints, success_rates: Floats, solved_share: float) -> Ints:
    """A task for each environment, with more environments for the tasks that still fail.

    A task that always succeeds weighs ``solved_share`` as much as one that never does. Every task
    keeps one environment, and as few environments as possible move.
    """
    weights = 1.0 - (1.0 - solved_share) * success_rates
    spare = len(current) - len(weights)
    edges = np.rint(spare * np.cumsum(weights) / weights.sum()).astype(np.int64)
    missing = 1 + np.diff(edges, prepend=0)
    moving = []
    for env, task in enumerate(current):
        if missing[task]:
            missing[task] -= 1
        else:
            moving.append(env)
    task_ids = current.copy()
    task_ids[moving] = np.repeat(np.arange(len(weights)), missing)
    return task_ids
