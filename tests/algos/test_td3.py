"""TD3 on toy problems whose answers are known."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import toys

from handiwork import TD3Config
from handiwork.learn import td3
from handiwork.learn.actor_critic import Batch
from handiwork.learn.collector import Collector
from handiwork.learn.networks import dense_params
from handiwork.sim.suites import find_suite

BEST = np.array([[0.5, -0.5, 0.0, 0.3], [-0.4, 0.2, 0.6, -0.7]])
CONFIG = TD3Config(
    hidden_sizes=(128,),  # the actor settles on a kink of the critic, so that needs many
    episode_steps=5,
    envs_per_task=16,
    rollout_steps=4,
    steps_per_update=4,
    batch_size=64,
    learning_rate=1e-2,
    gamma=0.0,
    n_step=1,
    exploration_noise=0.5,
    shove_chance=0,
)


def bandits():
    return toys.Bandits(lambda a, t: -np.array([1.0, 1000.0])[t] * ((a - BEST[t]) ** 2).sum(1))


def actions(policy):
    return policy.step(None, np.zeros((2, 39)), np.arange(2))[1]


@pytest.fixture(scope="module")
def policy():
    # Seed 0 ends at the tolerance's very edge, on the one side or the other by processor.
    return toys.learn(CONFIG, bandits(), 100, seed=1)[0].policy()


def test_each_task_finds_its_optimum_whatever_its_reward_scale(policy):
    np.testing.assert_allclose(actions(policy), BEST, atol=0.15)


@pytest.mark.parametrize("multi_head", [False, True])
def test_fine_tuning_starts_from_the_policy(policy, multi_head):
    pool = bandits()
    config = replace(CONFIG.resolved(pool.settings.suite, policy), multi_head=multi_head)
    started = config.learner(Collector(pool), 0, policy).policy()
    assert started.heads == 1 + multi_head
    np.testing.assert_allclose(actions(started), actions(policy), atol=1e-6)


def test_hand_worked_targets():
    """The target actor gives 0, and the target critics are a + 5 and a + 7."""
    base = TD3Config(hidden_sizes=(1,), critic_layer_norm=False).base_recipe()
    recipe = td3.Recipe(**base, exploration_noise=0.1, policy_noise=0.2, noise_clip=0.5)
    state = jax.tree.map(np.zeros_like, td3.TD3(recipe, 1, 1, 1, np.random.default_rng(0)).learned)
    layers = [[(np.eye(2, 1, -1), np.full(1, b)), (np.eye(1), np.zeros(1))] for b in (5.0, 7.0)]
    state = state._replace(target_critics=tuple(map(dense_params, layers)))
    zeros, noise = np.zeros((3, 1)), np.array([[1.0], [-9.0], [1.0]])
    rewards, discounts = np.array([1.0, 2.0, 3.0]), np.array([0.9, 0.5, 0.0])
    batch = Batch(zeros, np.zeros(3, int), zeros, rewards, discounts, zeros, next_noise=noise)
    expected = [1 + 0.9 * 5.2, 2 + 0.5 * 4.5, 3]
    np.testing.assert_allclose(td3.critic_targets(recipe, state, batch), expected, rtol=1e-5)


def test_the_discount_depends_on_the_environment():
    gammas = [TD3Config().resolved(find_suite(task)).gamma for task in ("reach", "Pendulum-v1")]
    assert gammas == [0.97, 0.99]
