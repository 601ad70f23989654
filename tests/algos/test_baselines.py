"""TRPO, PCGrad and the mixture of experts, on hand-worked values and toy problems."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError, SACConfig, TRPOConfig
from handiwork.learn.pcgrad import projected_gradient
from handiwork.learn.trust_region import trust_region_step
from handiwork.policy.layers import orthogonal_mixture
from handiwork.sim.suites import find_suite

BEST = np.array([[0.5, -0.5, 0.0, 0.3], [-0.4, 0.2, 0.6, -0.7]])
TOY = {"episode_steps": 5, "envs_per_task": 16, "gamma": 0.0, "shove_chance": 0, "reward": "dense"}
SAC = SACConfig(
    **TOY,
    hidden_sizes=(64,),
    rollout_steps=4,
    steps_per_update=4,
    batch_size=64,
    learning_rate=1e-2,
    n_step=1,
)


@pytest.mark.parametrize(
    "config",
    [
        TRPOConfig(**TOY, hidden_sizes=(16,), rollout_steps=20, activation="tanh"),
        replace(SAC, pcgrad=True),
        replace(SAC, experts=2),
        replace(SAC, action_repeat=2, steps_per_update=8, rollout_steps=8),
    ],
    ids=["trpo", "pcgrad", "experts", "action repeat"],
)
def test_each_task_finds_its_optimum_and_the_policy_file_acts_alike(config, tmp_path):
    pool = toys.Bandits(lambda a, t: -np.array([1.0, 1000.0])[t] * ((a - BEST[t]) ** 2).sum(1))
    policy = toys.learn(config, pool, 60)[0].policy()
    actions = policy.step(None, np.zeros((2, 39)), np.arange(2))[1]
    np.testing.assert_allclose(actions, BEST, atol=0.2)
    replace(policy, tasks=("reach-v3", "push-v3")).save(file := tmp_path / "policy.safetensors")
    loaded = handiwork.load(file).step(None, np.zeros((2, 39)), np.arange(2))[1]
    np.testing.assert_array_equal(loaded, actions)


def test_a_trust_region_step_is_the_natural_gradient_at_the_limit():
    """With F = diag(1, 4) and g = (1, 1), the step is along (1, 1/4), where x'Fx / 2 = 0.625."""
    new, metrics = trust_region_step(
        jnp.sum,
        lambda x: 0.499 * (x[0] ** 2 + 4 * x[1] ** 2),
        jnp.zeros(2),
        0.625,
        damping=0.002,
        conjugate_steps=5,
        backtracks=3,
        backtrack_ratio=0.5,
    )
    np.testing.assert_allclose(new, [1.0, 0.25], atol=2e-3)
    assert metrics["metrics/line_search_tries"] == 1


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([1.0, 1.0], [1.0, 0.5]),  # no conflict: the mean
        ([-1.0, 1.0], [0.25, 0.75]),  # the mean of (0.5, 0.5) and (0, 1)
    ],
)
def test_pcgrad_projects_only_conflicting_gradients(other, expected):
    rows = jnp.array([[1.0, 0.0], other])
    gradient, _ = projected_gradient(
        lambda x, own: ((own @ x).mean(), {}), jnp.zeros(2), rows, jnp.arange(2)
    )
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_experts_are_made_orthonormal_before_they_are_mixed():
    """The experts give (2, 0) and (3, 4), which become (1, 0) and (0, 1)."""
    experts = np.array([[[2.0, 0.0]], [[3.0, 4.0]]]), np.zeros((2, 1, 2))
    gate, last = (np.array([[0.5, -1.0]]), np.zeros(2)), (np.eye(2), np.zeros(2))
    outputs = orthogonal_mixture([experts, gate, last], np.ones((1, 2)))
    np.testing.assert_allclose(outputs, np.tanh([[0.5, -1.0]]), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"action_repeat": 3}, r"rollout_steps \(32\) must be a multiple of action_repeat"),
        ({"action_repeat": 2, "demos": "folder"}, "demos needs an action_repeat of 1"),
        ({"pcgrad": True, "batch_size": 65}, "use a batch_size of 66"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        SACConfig(**settings).resolved(find_suite("reach,push"))
