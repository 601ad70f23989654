"""The native simulator against the stock package, which is set up here through its public API."""

import itertools
import pickle
import zlib

import metaworld
import numpy as np
import pytest
from metaworld.policies import ENV_POLICY_MAP

import handiwork
from handiwork.sim.metaworld import rows
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.suites import ALL_TASKS

pytestmark = pytest.mark.filterwarnings("ignore:Constant")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("sample", range(metafunc.config.getoption("sweep")))


def random_actions(task, rng):
    return lambda obs: rng.uniform(-1.2, 1.2, 4)


def expert_actions(task, rng):
    expert = ENV_POLICY_MAP[task]()
    return lambda obs: expert.get_action(obs.copy())


def shaky_expert_actions(task, rng):
    """Grasps with efforts below 1, where the stock reward is computed in float32."""
    expert = expert_actions(task, rng)
    return lambda obs: np.clip(expert(obs), -1, 1) * rng.uniform(0.05, 1, 4) + rng.normal(0, 0.1, 4)


def expert_then_random_actions(task, rng):
    drivers, steps = (expert_actions(task, rng), random_actions(task, rng)), itertools.count()
    return lambda obs: drivers[200 <= next(steps) < 500](obs)


def start(env, task, vector):
    data = {"env_cls": type(env), "rand_vec": vector, "partially_observable": False}
    env.set_task(metaworld.Task(task, pickle.dumps(data)))
    return env.reset()[0]


@pytest.mark.parametrize("task", ALL_TASKS)
def test_whole_episodes_and_an_autoreset(task, sample):
    rng = np.random.default_rng([zlib.crc32(task.encode()), sample])
    kinds = (random_actions, expert_actions) if sample else (expert_then_random_actions,)
    drivers = [make(task, rng) for make in (*kinds, shaky_expert_actions)]
    goal_seed = int(rng.integers(2**31))
    pool = handiwork.make(task, len(drivers), seed=sample, goal_seed=goal_seed, num_goals=6)
    vectors = goal_vectors(pool.settings)[task]
    envs = [metaworld.ALL_V3_ENVIRONMENTS[task]() for _ in drivers]

    obs, _ = pool.reset(options={"goals": np.arange(len(drivers))})
    expected = [start(env, task, vectors[goal]) for goal, env in enumerate(envs)]
    np.testing.assert_array_equal(obs, expected)
    for step in range(1, 561):
        actions = np.array([drive(o) for drive, o in zip(drivers, expected, strict=True)], "f4")
        obs, reward, terminated, truncated, info = pool.step(actions)
        assert obs in pool.observation_space
        stepped = info.get("final_obs", obs)
        for i, env in enumerate(envs):
            where = f"step {step}, {drivers[i].__qualname__}, goal seed {goal_seed}"
            expected[i], stock_reward, *stock_ends, stock_info = env.step(actions[i])
            assert [terminated[i], truncated[i]] == stock_ends == [False, step == 500]
            assert np.abs(stepped[i] - expected[i]).max() <= 1e-9, where
            assert abs(reward[i] - float(stock_reward)) <= 1e-9, where
            assert info["success"][i] == stock_info["success"], where
            for key, value in stock_info.items():
                assert abs(info[key][i] - float(value)) <= 1e-9, f"{key} at {where}"
            if truncated[i]:
                expected[i] = start(env, task, vectors[pool.goals[i]])
                np.testing.assert_array_equal(obs[i], expected[i])
            state = np.concatenate([env.data.qpos, env.data.qvel])
            ours = pool._rows[i, rows.PHYSICS + 1 :][: state.size]
            assert ours.tobytes() == state.tobytes(), where
