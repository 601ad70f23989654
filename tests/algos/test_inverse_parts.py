from contextlib import closing

import gymnasium
import numpy as np
import optax
import pytest
import toys

import handiwork
from handiwork import HyPEConfig, HyPERConfig, InputError
from handiwork.algos.inverse import discriminator
from handiwork.algos.inverse.averaging import averaged
from handiwork.algos.inverse.expert import Expert
from handiwork.algos.inverse.hyper import held_out_by_position
from handiwork.algos.inverse.schedules import ShareSchedule, length_at, share_at
from handiwork.algos.inverse.terminations import health_rule
from handiwork.learn.networks import dense_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.sim.suites import find_suite


def test_optimistic_adam_follows_the_formula_which_optax_departs_from():
    gradients = np.random.default_rng(0).normal(size=(6, 3)).astype("f4")
    ours = wanted = np.ones(3, "f4")
    adam, m, v, before = fresh_adam(ours), 0.0, 0.0, 0.0
    for t, gradient in enumerate(gradients, start=1):
        decayed = gradient + 0.1 * wanted
        m, v = 0.9 * m + 0.1 * decayed, 0.999 * v + 0.001 * decayed**2
        now = m / (np.sqrt(v) + 1e-8)
        wanted = wanted - 0.01 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * (2 * now - before)
        before = now
        ours, adam = descend(ours, adam, gradient, 0.01, True, 0.1)
        np.testing.assert_allclose(ours, wanted, atol=1e-6)
    theirs = optax.optimistic_adam_v2(0.01, nesterov=False)
    first, _ = theirs.update(gradients[0], theirs.init(ours))
    np.testing.assert_allclose(np.abs(first), 0.01, rtol=1e-3)  # the formula gives 0.02


def test_the_discriminators_loss_by_hand():
    """Members |x| and 3x on positive x, so the lowest is x with a slope of 1."""
    config = HyPEConfig(discriminator_sizes=(1,), cost_clip=3.0, cost_slope=0.4)
    one, zero = np.ones((1, 1), "f4"), np.zeros(1, "f4")
    members = tuple(dense_params([(one, zero), (gain * one, zero)]) for gain in (3, 1))
    expert, learner, mix = np.array([[1.0], [1.0]]), np.array([[2.0], [9.0]]), np.array([0.5, 0.5])
    total, _ = discriminator.loss(config, members, expert, learner, mix)
    # The costs are 1 and 1 against 2 and the clipped 3. At 5 the clip leaves no slope.
    assert total == pytest.approx(1 - 2.5 + 10 * (0.6**2 + 0.4**2) / 2, abs=1e-4)


@pytest.mark.parametrize(
    "typed",
    [
        "[[0.2,0.1,200k],[0.1,0.01,1M]]",
        [[0.2, 0.1, 2e5], [0.1, 0.01, 1e6]],
        ".2 .1 2e5; .1 .01 1e6",
    ],
)
def test_a_schedule_however_typed(typed):
    schedule = ShareSchedule().check("share", typed)
    shares = [share_at(schedule, update) for update in (0, 100_000, 600_000, 10**7)]
    assert shares == pytest.approx([0.2, 0.15, 0.055, 0.01])


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("[[0.2,0.1,100],[0.1,2,200]]", "segment 2 .*a share"),
        ("[[0.2,0.1,100],[0.1,0.1,100]]", "segment 2 .*the last update"),
        ("[[0.2,x,100]]", "segment 1 .*a share"),
        ("", "segment 1"),
    ],
)
def test_a_malformed_schedule_names_its_segment(typed, message):
    with pytest.raises(InputError, match=message):
        ShareSchedule().check("share", typed)


def test_rates_and_lengths():
    assert [length_at((20, 100, 1, 25), epoch) for epoch in (0, 60, 500)] == [1, 13, 25]
    config = HyPERConfig(learning_rate=1.0, round_decay=True, decay_horizon=100, anneal=False)
    assert [config.rate_at(0.5, updates) for updates in (0, 25, 200)] == [1.0, 0.75, 0.0]


def test_the_average_copies_at_first_and_then_lags():
    old, new = [(np.zeros(1), np.zeros(1))], [(np.ones(1), np.ones(1))]
    assert averaged(old, new, 90, 100)[0][0] == 1
    assert averaged(old, new, 1099, 1100)[0][0] == pytest.approx(0.01, rel=1e-4)  # 1000^(-2/3)
    assert averaged(old, new, 1101, 1109)[0][0] == 0


def test_every_cell_of_a_maze_has_its_share_held_out():
    positions = np.random.default_rng(0).permutation(np.repeat([[0, 0], [0, 9], [9, 9]], 50, 0))
    held = positions[held_out_by_position(positions.astype("f4"), 0.2)]
    assert np.unique(held, axis=0, return_counts=True)[1].tolist() == [10, 10, 10]


@pytest.mark.parametrize("task", ["Ant-v5", "Hopper-v5", "Humanoid-v5", "Walker2d-v5"])
def test_imagined_episodes_end_when_gymnasium_ends_them(task):
    env, healthy, endings = gymnasium.make(task), health_rule(find_suite(task)), 0
    env.reset(seed=0)
    env.action_space.seed(0)
    while endings < 3:
        obs, _, ended, _, _ = env.step(env.action_space.sample())
        assert healthy(obs[None])[0] != ended
        if ended:
            endings += 1
            env.reset()


@pytest.mark.parametrize(("terminated", "share"), [(False, 160 / 200), (True, 10 / 50)])
def test_demonstrations_that_were_truncated_are_padded(tmp_path, terminated, share):
    table = toys.demonstrations("Line-v0", lambda obs: np.ones(1), 5)
    table["observations"] = np.arange(50.0)[:, None]
    table["terminals"][-1] = terminated
    np.savez(
        tmp_path / "d.npz",
        **table | {"next_observations": table["observations"] + 1, "timeouts": np.zeros(50)},
    )
    with closing(handiwork.make("Line-v0", threads=1)) as pool:
        expert = Expert(str(tmp_path / "d.npz"), pool, False, None, None)
    steps = expert.sample_padded(np.zeros(4000, int), 200, np.random.default_rng(0))
    assert np.mean(steps.obs >= 40) == pytest.approx(share, abs=0.03)
    assert not steps.rewards.any()


@pytest.mark.parametrize(
    ("form", "expected"),
    [("raw", [0, -1, -3]), ("scaled", [1, 0, -2]), ("bounded", [0.859, 0, -0.491])],
)
def test_the_forms_of_the_reward(form, expected):
    """The cost is x, the expert's is 1, and the std is a half, as is 1 - gamma."""
    config = HyPEConfig(discriminator_sizes=(1,), reward_form=form, gamma=0.5)
    learned_cost = discriminator.Discriminator(config, 2, np.random.default_rng(0))
    layers = [(np.eye(2, 1, dtype="f4"), np.zeros(1, "f4")), (np.eye(1, dtype="f4"), np.zeros(1))]
    learned_cost.restore(learned_cost.state() | {"scale": np.array([1.0, 0.5], "f4")})
    learned_cost.learned = learned_cost.learned._replace(members=(dense_params(layers),))
    rewards = learned_cost.rewards(np.array([[0], [1], [3]], "f4"), np.zeros((3, 1), "f4"))
    np.testing.assert_allclose(rewards, expected, atol=1e-3)


def test_random_actions_are_as_frequent_as_asked():
    with closing(handiwork.make("Line-v0", envs_per_task=1000, tremble=0.3, threads=1)) as pool:
        before = pool.reset()[0].copy()
        moves = (pool.step(np.zeros((1000, 1)))[0] - before)[:, 0]
    assert np.mean(moves != 0) == pytest.approx(0.3, abs=0.04)
    assert moves[moves != 0].std() == pytest.approx(12**-0.5, abs=0.03)  # uniform within ±0.5
    steady, shaky = (
        handiwork.evaluate("expert", "push", episodes=3, sim="native", tremble=p) for p in (0, 1)
    )
    assert (steady["success_rate"], shaky["success_rate"], shaky["tremble"]) == (1, 0, 1)
