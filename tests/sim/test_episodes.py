"""The options for goals and for how episodes end and pay."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import handiwork
from handiwork import InputError
from handiwork.sim.metaworld.hindsight import GOAL_TESTS
from handiwork.sim.suites import ALL_TASKS


def goals_played(order, **reset):
    pool = handiwork.make("reach", 2, num_goals=3, max_episode_steps=1, goal_order=order)
    pool.reset(**reset)
    return [(pool.goals.tolist(), pool.step(np.zeros((2, 4))))[0] for _ in range(4)]


def test_orders_of_goals():
    assert goals_played("fixed") == [[0, 1]] * 4
    assert goals_played("Fixed", options={"goals": [2, 2]}) == [[2, 2]] * 4
    assert goals_played("cycle") == [[0, 1], [1, 2], [2, 0], [0, 1]]
    assert goals_played("resample", seed=1) != goals_played("resample", seed=2)


def starts(task, **options):
    return handiwork.make(task, 4, num_goals=4, goal_order="fixed", **options).reset()[0]


@pytest.mark.parametrize("sim", ["native", "stock"])
def test_explicit_positions_are_what_is_observed(sim):
    places = {"object_position": (-0.05, 0.62), "goal_position": np.array([0.08, 0.88, 0.25])}
    obs = starts("pick-place", sim=sim, **places)
    np.testing.assert_allclose(obs[:, 4:7], [[-0.05, 0.62, 0.02]] * 4, atol=1e-9)
    np.testing.assert_allclose(obs[:, -3:], [[0.08, 0.88, 0.25]] * 4, atol=1e-9)


def test_one_goal_has_varied_starts_that_the_task_would_draw():
    obs = starts("push", goal_position=(0.0, 0.8))
    np.testing.assert_allclose(obs[:, -3:-1], [[0.0, 0.8]] * 4, atol=1e-9)
    assert len(np.unique(obs[:, 4])) == 4
    assert (np.linalg.norm(obs[:, 4:6] - obs[:, -3:-1], axis=1) >= 0.15).all()


@pytest.mark.parametrize("task", ["drawer-open", "peg-insert-side", "hammer", "sweep"])
def test_an_official_start_can_be_asked_for_by_its_positions(task):
    official = handiwork.make(task, num_goals=2).reset()[0][0]
    obs = starts(task, object_position=official[4:7], goal_position=official[-3:])
    np.testing.assert_allclose(obs, [official] * 4, atol=1e-3)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("push", {"goal_position": (0, 1.2)}, "goal_position is out of reach.*y .*0.800 to 0.900"),
        ("push", {"goal_position": (0, 0.85, 0.2)}, "z must be 0.0[12]"),
        ("push", {"object_position": (0, 0.7), "goal_position": (0, 0.8)}, "too close"),
        ("drawer-open", {"object_position": (0, 0.73), "goal_position": (0.1, 0.54)}, "moves with"),
        ("push", {"goal_position": (0, float("nan"))}, "goal_position must be a number"),
        ("push", {"object_position": "left"}, "object_position must be a position"),
        ("push,reach", {"goal_position": (0, 0.85)}, "for one of Meta-World's tasks"),
        ("push", {"goal_order": "shuffle"}, "resample, cycle, fixed"),
        ("push", {"goal_dict": True, "hide_goal": True}, "its goal shown"),
        ("hammer", {"goal_dict": True}, "hammer-v3 has another test"),
        ("Pendulum-v1", {"end_on_success": True}, "end_on_success is for Meta-World"),
    ],
)
def test_bad_options_are_named(task, options, message):
    with pytest.raises(InputError, match=message):
        handiwork.make(task, num_goals=2, **options)


def test_a_task_whose_reset_knocks_its_object_can_still_be_placed():
    obs = starts("disassemble", object_position=(0.2, 0.73))
    np.testing.assert_allclose(obs[:, 4:6], [[0.2, 0.73]] * 4, atol=1e-3)


def test_the_goal_is_hidden_or_shown_on_any_suite():
    assert not starts("push", hide_goal=True)[:, -3:].any()
    assert not starts("ML1:push")[:, -3:].any()
    np.testing.assert_array_equal(starts("ML1:push", hide_goal=False), starts("push"))


def test_an_episode_ends_on_success_and_pays_only_then():
    pool = handiwork.make("reach", num_goals=2, end_on_success=True, sparse_reward=True)
    expert, (obs, _), rewards = handiwork.load("expert"), pool.reset(), []
    while not any(rewards):
        obs, reward, terminated, truncated, info = pool.step(expert.act(obs, "reach"))
        rewards += reward.tolist()
        assert terminated == (reward == 1) == info["success"] and not truncated
    assert 10 < len(rewards) < 100 and info["unscaled_reward"] == 10
    assert np.linalg.norm(info["final_obs"][0, :3] - obs[0, :3]) > 0.1  # it has begun again


def test_compute_reward_is_each_tasks_own_success():
    assert len(GOAL_TESTS) == 44 and GOAL_TESTS.keys() <= set(ALL_TASKS)
    policy = handiwork.load("zoo:mt50")
    for task in GOAL_TESTS:
        pool, paid = handiwork.make(task, 2, num_goals=2, goal_dict=True, goal_order="fixed"), []
        plain = handiwork.make(task, 2, num_goals=2, goal_order="fixed")
        pool.reset()
        flat = plain.reset()[0]
        while np.sum(paid) < 6:
            actions = policy.act(flat, task)
            (obs, rewards, *_), (flat, *_, info) = pool.step(actions), plain.step(actions)
            relabelled = pool.compute_reward(obs["achieved_goal"], obs["desired_goal"], {})
            assert relabelled.tolist() == rewards.tolist() == info["success"].tolist(), task
            paid.append(rewards)
        assert obs in pool.observation_space and obs["observation"].shape == (2, 36)


@pytest.mark.filterwarnings("ignore:.*Box observation space")
def test_a_single_environment_takes_the_options():
    options = {"num_goals": 3, "goal_order": "cycle", "goal_dict": True, "render_mode": "rgb_array"}
    env = gymnasium.make("handiwork/push-v3", **options).unwrapped
    check_env(env)
    goals = [env.reset(seed=0 if n == 0 else None)[0]["desired_goal"].tolist() for n in range(4)]
    assert goals[0] == goals[3] and goals[0] != goals[1] != goals[2]
    assert env.compute_reward(goals[:2], [goals[0]] * 2, None).tolist() == [1, 0]
    assert env.render().shape == (84, 84, 3)
