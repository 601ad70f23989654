import copy
import multiprocessing
import pickle
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.files import load_arrays, save_arrays
from handiwork.sim.abilities import ABILITY_OF
from handiwork.sim.suites import ALL_TASKS

TESTS = Path(__file__).parents[1]
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (3, 20, 4)).astype("f4")
VARY = {"mass": (0.5, 2), "size": (0.8, 1.2), "action_delay": (1, 3), "observation_noise": 0.01}


def started(task="push,door-open", envs_per_task=2, **options):
    pool = handiwork.make(task, envs_per_task, **{"num_goals": 5} | options)
    pool.reset()
    play(pool, ACTIONS[0, :7])
    return pool


def play(pool, actions=ACTIONS[1]):
    """Shape (envs, steps, 40): observations and rewards, with the same actions for all."""
    steps = [pool.step(np.tile(action, (pool.num_envs, 1))) for action in actions]
    return np.stack([np.column_stack(step[:2]) for step in steps], axis=1)


def test_every_task_goes_on_exactly_in_another_pool_from_a_small_file(tmp_path):
    pool, other = started(ALL_TASKS, 1, num_goals=2), started(ALL_TASKS, 2, num_goals=2, seed=5)
    play(pool, np.tile([0.2, 0.6, -1.0, 0.5], (25, 1)))  # into contact
    for env in range(50):
        pool.snapshot(env).save(file := tmp_path / "moment")
        assert file.stat().st_size <= 8000
        other.restore(file)
    np.testing.assert_array_equal(play(other), np.repeat(play(pool), 2, axis=0))


def test_a_branch_changes_only_the_environments_named():
    pool, untouched = started("push", 4), play(started("push", 4))
    pool.restore(pool.snapshot(1), [0, 3])
    np.testing.assert_array_equal(play(pool), untouched[[1, 1, 2, 1]])


def test_a_snapshot_brings_its_goal_and_its_drawn_values_along():
    pool, plain = started(vary=VARY, goal_seed=1), started("push", 1)
    plain.restore(pool.snapshot(1))
    assert plain.drawn["mass"] == pool.drawn["mass"][1] != 1 and plain.goals == [-1]
    np.testing.assert_array_equal(play(plain)[0], play(pool)[1])
    fresh = started("push", 1)
    for each in plain, fresh:  # its own episodes are as before
        each.reset(options={"goals": [3]})
    np.testing.assert_array_equal(play(plain), play(fresh))


@pytest.mark.parametrize(
    "options", [{}, {"vary": VARY}, {"hide_goal": True, "sparse_reward": True, "threads": 1}]
)
def test_a_rollout_is_what_stepping_gives_and_leaves_the_pool_alone(options):
    pool = started(**options)
    saved, rollouts = pool.snapshot(), pool.rollout(ACTIONS, 1)
    np.testing.assert_array_equal(pool.rollout(ACTIONS, pool.snapshot(1))[0], rollouts[0])
    for actions, obs, rewards in zip(ACTIONS, *rollouts[:2], strict=True):
        np.testing.assert_array_equal(play(pool, actions)[1], np.column_stack([obs, rewards]))
        pool.restore(saved)


def test_a_rollout_from_the_first_step_notes_where_the_object_began():
    pool = handiwork.make("bin-picking", num_goals=2)
    pool.reset()
    rewards = pool.rollout(ACTIONS[1:2]).rewards
    np.testing.assert_array_equal(rewards, play(pool)[..., -1])


@pytest.mark.parametrize(
    "options", [{"vary": VARY, "one_hot": True}, {"sim": "stock", "goal_order": "cycle"}]
)
def test_a_copy_is_exact_and_apart(options):
    pool = started(max_episode_steps=12, **options)
    twin = copy.deepcopy(pool)
    np.testing.assert_array_equal(twin.action_space.sample(), pool.action_space.sample())
    future = play(pool)
    pool.close()
    np.testing.assert_array_equal(play(twin), future)


def test_a_pool_travels_to_another_process():
    pool = started(max_episode_steps=12, vary=VARY)
    assert len(pickle.dumps(pool)) < 4 * 4000
    with multiprocessing.get_context("spawn").Pool(1) as other:
        theirs = other.apply(type(pool).step, (pool, ACTIONS[0, :4]))
    np.testing.assert_array_equal(theirs[0], pool.step(ACTIONS[0, :4])[0])


def test_a_whole_pool_goes_through_a_file(tmp_path):
    pool, other = (started(max_episode_steps=12, vary=VARY, seed=seed) for seed in (0, 1))
    pool.snapshot().save(tmp_path / "new folder" / "pool")
    other.restore(str(tmp_path / "new folder" / "pool"))
    np.testing.assert_array_equal(play(other), play(pool))


def test_the_stored_samples_go_on_as_they_did():
    folder = TESTS / "samples" / "snapshot-format-1"
    expected = np.loadtxt(folder / "observation-after-20-steps.txt")
    for name, pool in ("environment", started("push", 1)), ("pool", started("push", 1, vary=VARY)):
        pool.restore(folder / f"{name}.safetensors")
        np.testing.assert_allclose(play(pool)[0, -1], expected, atol=1e-7)


def test_what_does_not_fit_is_refused_by_name(tmp_path):
    pool, file = started(), tmp_path / "moment"
    moment = pool.snapshot(2)
    moment.save(file)
    header, arrays = load_arrays(file, "snapshot")
    save_arrays(tmp_path / "newer", "snapshot", header | {"version": 4}, arrays)
    for call, message in [
        (lambda: started("push").restore(file), "no door-open-v3, only push-v3"),
        (lambda: pool.restore(moment, [3, 0]), r"of door-open-v3, unlike environment 0 \(push"),
        (lambda: pool.restore(moment, [4]), "envs must be indices from 0 to 3"),
        (lambda: pool.restore(tmp_path / "newer"), "snapshot format 4, and this release reads"),
        (lambda: pool.restore(tmp_path / "missing"), "cannot read"),
        (lambda: pool.restore(pool.snapshot(), [0]), "envs goes with"),
        (lambda: pool.snapshot(4), "env must be"),
        (lambda: pool.rollout(ACTIONS, pool.snapshot()), "of a whole pool"),
        (lambda: pool.rollout(ACTIONS[0]), r"shape \(sequences, steps, 4\)"),
        (lambda: pool.rollout(ACTIONS * np.nan), "action 0 of sequence 0 holds NaN"),
        (lambda: pool.rollout(np.broadcast_to(0.0, (10**5, 10**5, 4))), "at most 200,000"),
        (lambda: started("push", 1, sim="stock").rollout(ACTIONS), "only a native pool"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    np.testing.assert_array_equal(play(pool), play(started()))


@pytest.mark.parametrize("task", ["reach", "push"])
def test_the_example_planner_solves(task):
    file = TESTS.parent / "examples" / "plan.py"
    assert len(file.read_text().splitlines()) < 100
    assert runpy.run_path(str(file))["solve"](task) < 150


@pytest.mark.parametrize(
    ("task", "options", "env"),
    [
        ("push", {"num_goals": 5, "vary": "mass=1:2"}, None),
        ("push", {"num_goals": 5, "vary": "mass=1:2"}, 0),
        ("Pendulum-v1", {}, None),
    ],
)
def test_a_refused_restore_changes_nothing(task, options, env):
    pool = handiwork.make(task, 2, threads=1, **options)
    pool.reset()
    saved = pool.snapshot(env)
    pool.step(pool.action_space.sample())
    before = pool.snapshot().arrays
    for name, array in saved.arrays.items():
        variants = [saved.arrays | {name: np.concatenate([array, array])}]
        if name != "drawn":  # without it, a snapshot is of an episode that does not vary
            variants.append({key: a for key, a in saved.arrays.items() if key != name})
        for arrays in variants:
            with pytest.raises(InputError, match=r"another scene|a row of"):
                pool.restore(replace(saved, arrays=arrays))
            np.testing.assert_equal(pool.snapshot().arrays, before)


@pytest.mark.parametrize(
    ("task", "options", "has"),
    [
        (
            "push",
            {"num_goals": 5},
            "Branching Resumable HasFastPhysics HasRows HasCameras HasArm HasWindow",
        ),
        ("push", {"num_goals": 5, "sim": "stock"}, "HasCameras HasWindow HasArm"),
        ("UR5-BowlEnv-v0", {}, "Replayable HasRows HasCameras HasWindow"),
        ("Pendulum-v1", {}, "Replayable Posable"),
    ],
)
def test_a_pool_has_an_ability_or_says_why_not(task, options, has):
    pool = handiwork.make(task, **options)
    pool.reset()
    for method, ability in ABILITY_OF.items():
        expected = ability.__name__ in has.split()
        assert isinstance(pool, ability) == hasattr(pool, method) == expected
        if not expected:
            with pytest.raises(InputError, match=f"^only .* {pool.settings.sim} pool of {task}"):
                getattr(pool, method)
    if "Branching" not in has:
        with pytest.raises(InputError, match="only a native pool"):
            pool.snapshot(0)
    with pytest.raises(AttributeError, match="no attribute 'misspelt'"):
        _ = pool.misspelt
