"""Pictures of what each environment's episode looks like once it is solved."""

import os
from contextlib import closing
from dataclasses import replace

import numpy as np

from handiwork.errors import InputError
from handiwork.evaluation.trials import steps
from handiwork.files import Arrays
from handiwork.policy.interface import Policy
from handiwork.policy.loading import DEFAULT_MODEL, load
from handiwork.sim.cameras import Camera
from handiwork.sim.metaworld.native_pool import NativePool
from handiwork.sim.pool import Pool
from handiwork.sim.spec import View
from handiwork.sim.suites import EPISODE_STEPS


def goal_images(
    pool: Pool,
    camera: Camera | None = None,
    policy: Policy | str | os.PathLike[str] = DEFAULT_MODEL,
) -> Arrays:
    """As ``pool.frames(camera)``, at the first success of a policy that plays on in a copy.

    The array ``solved`` is false where it had none; that frame shows where it gave up.
    """
    if not isinstance(pool, NativePool):
        raise InputError("goal images need a pool on the native simulator")
    policy = policy if isinstance(policy, Policy) else load(policy)
    task_ids, envs = pool.task_ids, np.arange(pool.num_envs)
    spec = replace(pool.settings, max_episode_steps=2 * EPISODE_STEPS + 1, end_on_success=False)
    view = View(hide_goal=bool(policy.hides_goal))
    with closing(NativePool(spec, 0, view, pool.threads)) as twin:
        twin.assign_tasks(task_ids)
        twin.reset()
        for env in range(pool.num_envs):
            obs = twin.restore(pool.snapshot(env), env)
        solved = np.zeros(pool.num_envs, bool)
        for step in steps(policy.on(twin), twin, obs, ~solved, 0, limit=EPISODE_STEPS):
            solved |= step.successes
        return pool.draw(camera, task_ids, twin.poses(envs)) | {"solved": solved}
