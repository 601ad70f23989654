"""Suites and goals against the benchmark's own."""

import pickle

import metaworld
import numpy as np
import pytest
from metaworld import env_dict

import handiwork
from handiwork.sim import suites
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.tasks import TASKS


def official(tasks):
    vectors = {}
    for task in tasks:
        vectors.setdefault(task.env_name, []).append(pickle.loads(task.data)["rand_vec"])
    return vectors


def ours(name, **settings):
    return goal_vectors(handiwork.make(name, sim="stock", **settings).settings)


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for task in expected:
        np.testing.assert_array_equal(actual[task], expected[task], task)


def test_suites_have_the_official_tasks_in_order():
    assert {name: list(tasks) for name, tasks in suites.SUITES.items()} == {
        "MT10": list(env_dict.MT10_V3),
        "MT25": list(env_dict.MT25_V3),
        "MT50": list(env_dict.MT50_V3),
        "ML10": list(env_dict.ML10_V3["train"]),
        "ML45": list(env_dict.ML45_V3["train"]),
    }
    assert list(suites.HELD_OUT["ML10"]) == list(env_dict.ML10_V3["test"])
    assert list(suites.HELD_OUT["ML45"]) == list(env_dict.ML45_V3["test"])
    assert set(TASKS) == set(env_dict.MT50_V3)


def test_the_goals_of_a_multi_task_suite(pytestconfig):
    name = "MT50" if pytestconfig.getoption("sweep") > 1 else "MT10"
    assert_same(ours(name, goal_seed=0), official(getattr(metaworld, name)(seed=0).train_tasks))


@pytest.mark.parametrize(
    ("name", "build"),
    [("ML10", metaworld.ML10), ("ML1:soccer", lambda seed: metaworld.ML1("soccer-v3", seed))],
)
def test_both_sides_of_an_ml_suite(name, build):
    benchmark = build(7)
    assert_same(ours(name, goal_seed=7), official(benchmark.train_tasks))
    assert_same(ours(name, goal_seed=7, split="test"), official(benchmark.test_tasks))


def test_each_task_of_a_list_has_its_mt1_goals():
    tasks = [*metaworld.MT1("push-v3", 42).train_tasks, *metaworld.MT1("reach-v3", 42).train_tasks]
    assert_same(ours("push,reach"), official(tasks))


def test_more_or_fewer_goals_keep_the_official_ones():
    fifty, more, fewer = (ours("ML10", split="test", goal_seed=7, num_goals=n) for n in (50, 70, 3))
    for task, vectors in fifty.items():
        np.testing.assert_array_equal(more[task][:50], vectors)
        np.testing.assert_array_equal(fewer[task], vectors[:3])
        assert len(np.unique(more[task], axis=0)) == 70


def test_drawing_goals_leaves_global_state_alone():
    before = np.random.get_state()[1].copy()
    ours("reach", goal_seed=991, num_goals=60)
    np.testing.assert_array_equal(np.random.get_state()[1], before)
    assert metaworld._N_GOALS == 50


@pytest.mark.parametrize("sim", ["native", "stock"])
def test_hidden_goal_episode_equals_the_benchmarks(sim):
    benchmark = metaworld.ML1("pick-place-v3", seed=3)
    env = benchmark.test_classes["pick-place-v3"]()
    env.set_task(benchmark.test_tasks[4])
    pool = handiwork.make("ML1:pick-place", goal_seed=3, split="test", sim=sim, num_goals=5)
    np.testing.assert_array_equal(pool.reset(options={"goals": [4]})[0][0], env.reset()[0])
    for _ in range(20):
        actions = pool.action_space.sample()
        obs, reward, *_ = pool.step(actions)
        expected, expected_reward, *_ = env.step(actions[0])
        np.testing.assert_allclose(obs[0], expected, rtol=0, atol=1e-9)
        assert reward[0] == pytest.approx(expected_reward, abs=1e-9)
        assert not obs[0, 36:].any()
