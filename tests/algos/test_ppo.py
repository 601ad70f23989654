"""PPO on toy problems whose answers are known."""

import jax
import numpy as np
import pytest
import toys

from handiwork import InputError, PPOConfig, load
from handiwork.algos.ppo import update
from handiwork.sim.suites import find_suite

ONE, TEN = find_suite("reach"), find_suite("MT10")
PLAIN = {"reward": "dense", "action_repeat": 1, "optimism": 0, "num_epochs": 4}
PLAIN |= {"noise_fade": 0, "repeat_until": 1}
loss = jax.jit(update.loss, static_argnums=0)  # one compilation costs less than one per operation


def learn(reward, iterations, **settings):
    defaults = {"hidden_sizes": (32,), "episode_steps": 5, "rollout_steps": 16, "shove_chance": 0}
    config = PPOConfig(**defaults | {"learning_rate": 3e-3} | PLAIN | settings)
    return toys.learn(config, toys.Bandits(reward), iterations)


def test_each_task_finds_its_optimum_whatever_its_reward_scale():
    best = np.array([[0.5, -0.5, 0.0, 0.3], [-0.4, 0.2, 0.6, -0.7]])
    scale = np.array([1.0, 1000.0])
    learner, _ = learn(lambda a, t: -scale[t] * ((a - best[t]) ** 2).sum(1), 80, gamma=0.5)
    np.testing.assert_allclose(
        learner.policy().mean(np.zeros((2, 39)), np.arange(2)), best, atol=0.1
    )


def test_a_constant_reward_under_a_time_limit_teaches_the_endless_value():
    _, metrics = learn(lambda a, t: 1.0, 150, gamma=0.9)
    assert metrics["losses/values"] == pytest.approx(10.0, abs=0.3)  # ending would give under 4.1


def test_the_discount_is_per_step_however_long_an_action_is_held():
    _, metrics = learn(lambda a, t: 1.0, 100, gamma=0.5, action_repeat=5, rollout_steps=80)
    assert metrics["losses/values"] == pytest.approx(5 / (1 - 0.5**5), abs=0.2)


def test_a_run_ends_acting_at_every_step_with_little_noise():
    settings = {"action_repeat": 5, "rollout_steps": 80, "repeat_until": 0.5, "noise_fade": 2.0}
    learner, metrics = learn(lambda a, t: 1.0, 200, gamma=0.5, **settings)
    assert metrics["losses/values"] == pytest.approx(2.0, abs=0.2)
    np.testing.assert_allclose(learner.policy().log_std, -2.3, atol=0.03)


@pytest.mark.parametrize(("optimism", "side"), [(0.0, -1), (2.0, 1)])
def test_optimism_prefers_a_rare_prize_to_a_slightly_better_mean(optimism, side):
    def reward(actions, task_ids, rng=np.random.default_rng(0)):  # noqa: B008
        return np.where(actions[:, 0] > 0, 5.0 * (rng.random(len(actions)) < 0.1), 0.8)

    learner, _ = learn(reward, 40, gamma=0.0, optimism=optimism)
    assert (side * learner.policy().mean(np.zeros((2, 39)), np.arange(2))[:, 0] > 0.3).all()


def test_random_moves_are_not_learned_from():
    # Only a random move gives an action of exactly zero, and there it would pay a fortune.
    def reward(actions, task_ids):
        return 1.0 + 1000.0 * (actions[:, :3] == 0).any(axis=1)

    _, metrics = learn(reward, 150, gamma=0.5, shove_chance=0.05)
    assert metrics["losses/values"] == pytest.approx(2.0, abs=0.3)


def test_the_kl_limit_ends_an_update_early():
    def steps(target_kl):
        settings = {"target_kl": target_kl, "num_epochs": 4, "num_gradient_steps": 8}
        return learn(lambda a, t: a[:, 0], 1, **settings)[1]["metrics/gradient_steps"]

    assert steps(None) == 32
    assert steps(1e-4) < 8


@pytest.mark.parametrize(("value_clip", "value_loss"), [(None, 0.5), (0.5, 3.125)])
def test_hand_worked_losses(value_clip, value_loss):
    config = PPOConfig(
        hidden_sizes=(4,), value_clip=value_clip, clip_range=0.2, entropy_coefficient=0
    )
    state = update.initial_state(config, 3, 4, 1, np.random.default_rng(0))
    params = jax.tree.map(np.zeros_like, state.params)  # mean 0, std 1, value 0
    samples = update.Samples(
        inputs=np.zeros((2, 3)),
        task_ids=np.zeros(2, int),
        actions=np.zeros((2, 4)),
        log_probs=-np.log([2.0, 2.0]),  # so the ratio is 2
        advantages=np.array([1.0, -1.0]),
        values=np.array([-2.0, -2.0]),  # clipped, the new value is -1.5
        targets=np.array([1.0, 1.0]),
    )
    _, losses = loss(config, params, samples)
    assert losses["losses/policy_loss"] == pytest.approx(-(1.2 - 2.0) / 2)
    assert losses["losses/value_function"] == pytest.approx(value_loss)
    assert losses["losses/approx_kl"] == pytest.approx(1 - np.log(2))
    assert losses["losses/clip_fracs"] == 1.0


def test_only_the_part_of_a_mean_action_beyond_the_bounds_is_penalised():
    state = update.initial_state(PPOConfig(hidden_sizes=(4,)), 3, 4, 1, np.random.default_rng(0))
    params = jax.tree.map(np.zeros_like, state.params)
    params["actor"]["params"]["layer_1"]["bias"][:] = 0.9, -1.0, 3.0, -2.0
    samples = update.Samples(
        np.zeros((1, 3)), np.zeros(1, int), np.zeros((1, 4)), *np.zeros((4, 1))
    )
    settings = {"hidden_sizes": (4,), "entropy_coefficient": 0}
    plain, penalised = (
        loss(PPOConfig(**settings, bounds_penalty=weight), params, samples)[0]
        for weight in (0.0, 0.1)
    )
    assert penalised - plain == pytest.approx(0.1 * (4 + 1))


@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 1.5},
        {"clip_range": None},
        {"learning_rate": 0},
        {"learning_rate": float("nan")},
        {"num_epochs": 2.5},
        {"target_kl": "0.1"},
        {"hidden_sizes": ()},
        {"hidden_sizes": (64, 0)},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must"):
        PPOConfig(**settings)


def test_defaults_follow_the_number_of_tasks():
    one, ten = PPOConfig().resolved(ONE), PPOConfig().resolved(TEN)
    assert (one.envs_per_task, one.shove_chance) == (64, 0.0)
    assert (ten.envs_per_task, ten.shove_chance) == (7, 0.015)
    assert PPOConfig(shove_chance=0).resolved(TEN).shove_chance == 0.0


def test_the_exploration_recipe_is_for_meta_world_from_scratch():
    pendulum = find_suite("Pendulum-v1")
    configs = PPOConfig().resolved(pendulum), PPOConfig().resolved(ONE, load("zoo:mt50"))
    assert [(c.action_repeat, c.foothold_chance, c.optimism) for c in configs] == [(1, 0, 0)] * 2
    assert PPOConfig().resolved(TEN).foothold_chance > 0
    for setting in {"reward": "compressed"}, {"foothold_chance": 0.5}:
        with pytest.raises(InputError, match=f"{next(iter(setting))} must be .* for Pendulum"):
            PPOConfig(**setting).resolved(pendulum)


def test_settings_that_do_not_fit_the_tasks():
    with pytest.raises(InputError, match="num_tasks is 50"):
        PPOConfig(num_tasks=50).resolved(TEN)
    with pytest.raises(InputError, match="num_gradient_steps"):
        PPOConfig(envs_per_task=1, rollout_steps=2).resolved(ONE)
