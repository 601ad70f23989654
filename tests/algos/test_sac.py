"""SAC on toy problems whose answers are known."""

import math

import jax
import numpy as np
import pytest
import toys
from scipy.stats import norm

from handiwork import InputError, SACConfig
from handiwork.learn import sac
from handiwork.learn.actor_critic import Batch
from handiwork.sim.suites import find_suite


def learn(reward, iterations, **settings):
    defaults = {"hidden_sizes": (32,), "episode_steps": 5, "envs_per_task": 16, "rollout_steps": 4}
    defaults |= {
        "steps_per_update": 2,
        "batch_size": 64,
        "learning_rate": 5e-3,
        "tau": 0.1,
        "shove_chance": 0,
    }
    return toys.learn(SACConfig(**defaults | settings), toys.Bandits(reward), iterations)


@pytest.mark.parametrize("settings", [{}, {"multi_head": True, "num_critics": 3, "n_step": 1}])
def test_each_task_finds_its_optimum_whatever_its_reward_scale(settings):
    best = np.array([[0.5, -0.5, 0.0, 0.3], [-0.4, 0.2, 0.6, -0.7]])
    scale = np.array([1.0, 1000.0])
    learner, metrics = learn(
        lambda a, t: -scale[t] * ((a - best[t]) ** 2).sum(1),
        100,
        gamma=0.5,
        target_entropy=-0.5,
        **settings,
    )
    _, actions = learner.policy().step(None, np.zeros((2, 39)), np.arange(2))
    np.testing.assert_allclose(actions, best, atol=0.1)
    assert metrics["entropy"] == pytest.approx(4 * -0.5, abs=0.2)


def test_with_policy_reuse_a_task_is_played_with_the_other_ones_actions():
    best, seen = np.array([[0.7] * 4, [-0.7] * 4]), []

    def reward(actions, tasks):
        seen.append(actions[tasks == 0].mean(axis=1))
        return -((actions - best[tasks]) ** 2).sum(1)

    learner, _ = learn(reward, 100, gamma=0.5, reuse_chance=0.3)
    assert (np.concatenate(seen[-100:]) < 0).mean() == pytest.approx(0.3, abs=0.08)
    _, actions = learner.policy().step(None, np.zeros((2, 39)), np.arange(2))
    np.testing.assert_allclose(actions, best, atol=0.15)


def test_each_task_tunes_its_own_temperature():
    # Under reward -k a², the best policy is Gaussian with variance temperature / 2k.
    k, entropy = np.array([1.0, 4.0]), -0.3
    settings = {"gamma": 0.0, "scale_rewards": False, "initial_temperature": 0.1}
    learner, _ = learn(lambda a, t: -k[t] * (a**2).sum(1), 100, target_entropy=entropy, **settings)
    variance = math.exp(2 * entropy) / (2 * math.pi * math.e)
    temperatures = np.exp(learner.agent.learned.acting["log_temperature"])
    np.testing.assert_allclose(temperatures, 2 * k * variance, rtol=0.3)


def test_a_constant_reward_under_a_time_limit_teaches_the_endless_value():
    settings = {"gamma": 0.9, "scale_rewards": False, "initial_temperature": 1e-4}
    _, metrics = learn(lambda a, t: 1.0, 40, **settings)
    assert metrics["losses/qf_values"] == pytest.approx(10.0, abs=0.3)  # ending gives under 4.1


def test_hand_worked_targets():
    base = SACConfig(hidden_sizes=(4,), num_critics=3).base_recipe()
    recipe = sac.Recipe(**base, initial_temperature=0.01, target_entropy=-1.0)
    state = sac.initial_state(recipe, 3, 1, 2, np.random.default_rng(0))
    state = jax.tree.map(np.zeros_like, state)  # the actor has mean 0 and std 1
    for target, value in zip(state.targets, (7.0, 5.0, 6.0), strict=True):
        target["params"]["layer_1"]["bias"] += value
    state.acting["log_temperature"][:] = np.log([0.5, 2.0])
    draws = np.array([0.0, 1.0, 1.0])
    batch = Batch(
        *(None, np.array([0, 1, 1]), None),
        rewards=np.array([1.0, 2.0, 3.0]),
        discounts=np.array([0.9, 0.5, 0.0]),
        next_inputs=np.zeros((3, 3)),
        next_noise=draws[:, None],
    )
    log_probs = norm.logpdf(draws) - np.log(1 - np.tanh(draws) ** 2)
    expected = [1 + 0.9 * (5 - 0.5 * log_probs[0]), 2 + 0.5 * (5 - 2 * log_probs[1]), 3]
    np.testing.assert_allclose(sac.critic_targets(recipe, state, batch), expected, rtol=1e-5)


def test_nothing_is_learned_before_learning_starts():
    assert learn(lambda a, t: 1.0, 3, learning_starts=600)[1] == {}
    assert learn(lambda a, t: 1.0, 4, learning_starts=600)[0].agent.learned.updates == 64


def test_a_round_in_which_the_actor_rests_reports_only_the_critics():
    settings = {"steps_per_update": 128, "actor_every": 2}  # one update in a round
    _, first = learn(lambda a, t: 1.0, 1, **settings)
    _, second = learn(lambda a, t: 1.0, 2, **settings)
    assert first["alpha"] == pytest.approx(0.01)
    assert set(second) == {"losses/qf_loss", "losses/qf_values"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tau": 0}, "tau must"),
        ({"num_critics": 0}, "num_critics must"),
        ({"target_entropy": 1.0}, "target_entropy must"),
        ({"multi_head": "yes"}, "true or false"),
        ({"batch_size": 9}, "at least the 10 tasks"),
        ({"steps_per_update": 1e6}, "from steps_per_update"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        SACConfig(**settings).resolved(find_suite("MT10"))
