"""Single environments of the ``metaworld`` package: the source of goals and starts, and the oracle.

Everything that touches that package's private attributes to set an environment up is here.
"""

import weakref
from functools import partial
from typing import Any

import numpy as np

from handiwork.sim.pool import Floats

StockEnv = Any


def new_env(task: str, reward_version: str = "v2") -> StockEnv:
    """An environment that shows its goal, ready for `start_episode`."""
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS  # slow, and needless with a warm cache

    env = ALL_V3_ENVIRONMENTS[task](reward_function_version=reward_version)
    # What `set_task` does, without its pickle.
    env._set_task_called = True
    env._partially_observable = False
    del env.sawyer_observation_space
    return env


def start_episode(env: StockEnv, goal: Floats) -> Floats:
    """Reset ``env`` on a goal vector and return the first observation."""
    env._last_rand_vec = goal.copy()
    return env.reset()[0]


def new_goal_sampler(task: str, stream: np.random.RandomState) -> StockEnv:
    """An environment for `draw_goal` alone, which takes its numbers from ``stream``."""
    env = new_env(task)
    env._freeze_rand_vec = False
    env.seeded_rand_vec = True
    env.np_random = stream
    # Which draws a task rejects never depends on the physics, so the hand need not settle.
    # A proxy, so that no cycle keeps the model's 20 MB alive.
    env._reset_hand = partial(type(env)._reset_hand, weakref.proxy(env), steps=1)
    return env


def draw_goal(sampler: StockEnv) -> Floats:
    """The next goal vector, using up the stream exactly as the benchmark's builder does."""
    sampler.reset()
    return sampler._last_rand_vec


def goal_markers(env: StockEnv, target: Floats) -> dict[str, Floats]:
    """Where the sites that mark the goal belong. The scenes misplace some of them."""
    env._target_pos = target
    names = (env.model.site(index).name for index in range(env.model.nsite))
    markers = dict(env._target_site_config) | {"goal": target}
    return {name: markers[name] for name in names if name in markers}
