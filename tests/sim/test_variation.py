import json

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import outcome, train

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.sim.metaworld import varying
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.variation import MASS, NEUTRAL, PARAMETERS, Draws, Ranges

ALL = {"mass": (0.3, 3), "friction": (0.3, 2), "damping": (0.5, 2), "size": (0.7, 1.3)}
ALL |= {"action_delay": (0, 4), "observation_noise": (0, 0.01)}


def play(task="push", envs=1, steps=60, **options):
    """Shape (steps, envs, 40), under the actions that the expert takes in the usual physics."""
    usual = handiwork.make(task, envs, num_goals=2, goal_order="fixed")
    pool = handiwork.make(task, envs, num_goals=2, goal_order="fixed", **options)
    expert, (obs, _), record = handiwork.load("expert"), usual.reset(), []
    pool.reset()
    for _ in range(steps):
        actions = expert.act(obs, np.array(pool.tasks)[pool.task_ids].tolist())
        obs = usual.step(actions)[0]
        record.append(np.column_stack(pool.step(actions)[:2]))
    return np.array(record)


def test_both_simulators_vary_alike():
    tasks, options = "push,door-open,basketball,sweep", {"vary": ALL, "max_episode_steps": 70}
    native = play(tasks, 2, 90, **options)
    np.testing.assert_allclose(play(tasks, 2, 90, sim="stock", **options), native, 0, 1e-9)
    np.testing.assert_array_equal(play(tasks, 2, 90, threads=1, **options), native)


def test_neutral_values_and_looks_change_nothing_and_each_factor_something():
    usual = play()
    neutral = {name: parameter.neutral for name, parameter in PARAMETERS.items()}
    np.testing.assert_array_equal(play(vary=neutral | {"colour": 1, "lighting": 2}), usual)
    for name in "mass", "friction", "damping", "size":
        assert np.abs(play(vary={name: 0.5}) - usual)[..., 4:7].max() > 1e-3, name


@pytest.mark.parametrize("task", ["push-v3", "door-open-v3", "stick-pull-v3"])
def test_a_scaled_mass_has_the_constants_that_mujoco_would_derive(task):
    ours, theirs, drawn = load_model(task), load_model(task), NEUTRAL.copy()
    drawn[MASS], before = 3.0, ours.body_mass.copy()
    varying.apply(ours, varying.patches(ours), drawn)
    assert set(np.round(ours.body_mass[before > 0] / before[before > 0], 9)) == {1, 3}
    for name in "body_mass", "body_inertia", "dof_armature":
        getattr(theirs, name)[:] = getattr(ours, name)
    mujoco.mj_setConst(theirs, mujoco.MjData(theirs))
    for name in "body_invweight0", "dof_invweight0", "dof_M0":
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-9, err_msg=name)


@pytest.mark.parametrize("size", [0.5, 1.5])
def test_a_resized_object_starts_at_rest_on_the_table(size):
    heights = play("pick-place", steps=10, vary={"size": size})[:, 0, 6]
    np.testing.assert_allclose(heights, 0.02 * size, atol=1.2e-3)


def test_a_delay_shifts_the_actions():
    actions = np.random.default_rng(0).uniform(-1, 1, (1, 12, 4))
    late, usual = (handiwork.make("reach", num_goals=1, vary={"action_delay": d}) for d in (3, 0))
    late.reset(), usual.reset()
    expected = usual.rollout(np.hstack([np.zeros((1, 3, 4)), actions[:, :-3]])).observations
    np.testing.assert_array_equal([late.step(a[None])[0][0] for a in actions[0]], expected[0])


def test_noise_disturbs_the_positions_seen_and_nothing_else():
    usual, noisy = play(envs=8), play(envs=8, vary={"observation_noise": 0.01})
    noise, positions = noisy - usual, [0, 1, 2, 4, 5, 6]
    assert np.flatnonzero(noise.any(axis=(0, 1))).tolist() == [*positions, 18, 19, 20, 22, 23, 24]
    samples = noise[..., positions].reshape(-1, 6) / 0.01
    np.testing.assert_allclose(np.cov(samples.T), np.eye(6), atol=0.2)
    np.testing.assert_array_equal(noisy[1:, :, 18:36], noisy[:-1, :, :18])


def test_draws_fill_their_ranges_evenly_and_follow_their_keys():
    values = Draws(("mass=1:3", "action_delay=1:3"), 1, 4).for_keys(np.arange(6000))
    np.testing.assert_allclose(np.histogram(values[:, 0], 4, (1, 3))[0], 1500, rtol=0.08)
    np.testing.assert_allclose(np.bincount(values[:, 6].astype(int)), [0, *[2000] * 3], rtol=0.08)
    assert abs(np.corrcoef(values[:, 0], values[:, 6])[0, 1]) < 0.04
    pool = handiwork.make("push", 3, num_goals=2, vary={"mass": (1, 3)}, max_episode_steps=1)
    pool.reset(options={"draws": [5, 9, 5]})
    np.testing.assert_array_equal(pool.drawn["mass"], values[[5, 9, 5], 0])
    pool.step(np.zeros((3, 4)))
    assert len(set(pool.drawn["mass"])) == 3


@pytest.mark.parametrize(
    "given_",
    [
        {"Action-Delay": 2, "mass": [0.5, 2], "colors": np.array([0, 0.25])},
        ["mass=0.5,2", "COLOR=0:.25", "action-delay=2"],
        "mass = (0.5, 2), colour=0..0.25; action_delay=2:2",
    ],
)
def test_ranges_as_people_write_them(given_):
    assert Ranges().check("vary", given_) == ("mass=0.5:2", "colour=0:0.25", "action_delay=2")


@given(st.text("mas=:,.0125 e-size", max_size=20) | st.floats(0.05, 20).map("mass={}".format))
def test_any_text_is_refused_or_reads_back_the_same(text):
    try:
        words = Ranges().check("vary", text)
    except InputError:
        return
    assert Ranges().check("vary", words) == words


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"mass": (2, 1)}, "range of mass is empty"),
        ({"friction": (-1, 1)}, "friction must be a number at least 0.01"),
        ({"mass": ()}, "mass takes one number or two"),
        ("mass=", "mass takes one number or two"),
        ("mass=a:b", "not the text 'a'"),
        ("action_delay=0.5", "whole number from 0 to 8"),
        ("weight=2", "one of mass, friction"),
        ("mass=1 Mass=2", "mass twice"),
        ("mass", "as in mass=0.5:2"),
        ("size=0.8:1.2", "door-open-v3 has none"),
    ],
)
def test_bad_ranges_are_named(vary, message):
    with pytest.raises(InputError, match=message):
        handiwork.make("door-open", num_goals=2, vary=vary)


def test_a_varied_run_resumes_exactly_and_keeps_its_ranges(tmp_path):
    config = handiwork.PPOConfig(
        envs_per_task=2, episode_steps=10, rollout_steps=20, hidden_sizes=(16,), anneal=False
    )
    config = type(config)(**vars(config) | {"action_repeat": 2, "repeat_until": 1, "noise_fade": 0})
    train(tmp_path / "whole", config, vary=ALL)
    train(tmp_path / "cut", config, vary=ALL, steps=150)
    with pytest.raises(InputError, match="vary is"):
        train(tmp_path / "cut", config, resume=True)
    train(tmp_path / "cut", config, vary=ALL, resume=True)
    train(tmp_path / "usual", config)
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole") != outcome(tmp_path / "usual")


def test_an_episode_draws_the_same_on_either_simulator():
    options = {"episodes": 3, "max_steps": 70, "vary": ALL}
    native, stock = (
        handiwork.evaluate("expert", "push", sim=s, **options) for s in ("native", "stock")
    )
    assert native["mean_return"] == pytest.approx(stock["mean_return"])
    assert native["vary"][0] == "mass=0.3:3"


def test_eval_sweeps_one_quantity(tmp_path, capsys):
    flags = [
        "eval",
        "--task",
        "pick-place",
        "--sim",
        "native",
        "--episodes",
        "4",
        "--max-steps",
        "120",
        "--json",
    ]
    plot = tmp_path / "a plot.SVG"
    assert main([*flags, "--sweep", "friction=1,0.01", "--plot", str(plot)]) == 0
    result = json.loads(capsys.readouterr().out)
    (slippery, low), usual = [(p["value"], p["success_rate"]) for p in result["points"]]
    assert (slippery, usual) == (0.01, (1, 1)) and low <= 0.5
    assert result["success_rate"] == (low + 1) / 2 and "Friction" in plot.read_text()
    for more, message in [
        ("--sweep mass=1,2 --vary mass=1", "in both"),
        ("--sweep mass=1 size=1", "one name"),
        ("--sweep mass=1 --plot a.doc", ".svg, .png"),
        ("--plot a.svg", "as in --sweep"),
    ]:
        assert main([*flags, *more.split()]) == 2
        assert message in capsys.readouterr().err
