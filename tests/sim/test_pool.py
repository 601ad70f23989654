import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.sim.metaworld import rows
from handiwork.sim.suites import ALL_TASKS

both_simulators = pytest.mark.parametrize("sim", ["native", "stock"])


def small(task="push,door-open", envs_per_task=2, **settings):
    defaults = {"num_goals": 5, "max_episode_steps": 12}
    return handiwork.make(task, envs_per_task, **defaults | settings)


def play(pool, steps=30, seed=0):
    """Everything that a pool returns under seeded actions, as one array."""
    record = []
    for actions in np.random.default_rng(seed).uniform(-1, 1, (steps, pool.num_envs, 4)):
        obs, *rest, info = pool.step(actions)
        record.append(np.column_stack([obs, *rest, info["obj_to_target"], pool.goals]))
    return np.array(record)


def episode(**settings):
    pool = small(**settings)
    pool.reset()
    return play(pool)


def test_threads_change_nothing():
    one = episode(threads=1, envs_per_task=7)
    for threads in (2, 5, 64):
        np.testing.assert_array_equal(episode(threads=threads, envs_per_task=7), one)


def test_seeds_repeat_and_zero_is_ordinary():
    np.testing.assert_array_equal(episode(seed=0), episode(seed=0))
    assert not np.array_equal(episode(seed=0), episode(seed=1))
    pool = small(seed=5)
    pool.reset(seed=0)
    np.testing.assert_array_equal(play(pool), episode(seed=0))


def test_the_stock_pool_gives_the_same_run():
    np.testing.assert_allclose(episode(sim="stock"), episode(), rtol=0, atol=1e-9)


def test_v1_rewards_come_from_the_stock_simulator():
    old, new = episode(sim="stock", reward_version="v1"), episode()
    np.testing.assert_allclose(old[..., :39], new[..., :39], rtol=0, atol=1e-9)
    assert (old[..., 39] < 0).any() and (new[..., 39] >= 0).all()
    with pytest.raises(InputError, match="set sim to stock"):
        small(reward_version="v1")


def test_layout_one_hot_and_autoreset():
    pool = small(one_hot=True, num_goals=1)
    assert isinstance(pool, gymnasium.vector.VectorEnv)
    assert pool.metadata["autoreset_mode"] == gymnasium.vector.AutoresetMode.SAME_STEP
    first, _ = pool.reset()
    assert first.dtype == np.float64 and first in pool.observation_space
    assert first[:, 39:].tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    for step in range(1, 13):
        obs, _, _, truncated, info = pool.step(np.ones((4, 4)))
        assert truncated.all() == ("final_obs" in info) == (step == 12)
    np.testing.assert_array_equal(obs, first)
    assert info["_final_obs"].all() and (info["final_obs"][:, 0] > first[:, 0] + 0.02).all()
    np.testing.assert_array_equal(info["final_info"]["success"], info["success"])


def test_gymnasium_wrappers_work():
    wrappers = gymnasium.wrappers.vector
    pool = wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(small()))
    pool.reset()
    steps = [pool.step(pool.action_space.sample()) for _ in range(24)][12:]
    infos = steps[-1][-1]
    assert infos[3]["episode"]["l"] == 12
    assert infos[3]["episode"]["r"] == pytest.approx(sum(step[1][3] for step in steps))
    assert infos[3]["success"] == 0 and infos[3]["final_obs"].shape == (39,)


@both_simulators
def test_goal_choice_and_partial_reset(sim):
    pool = small("push", 3, sim=sim)
    obs, _ = pool.reset(options={"goals": [4, 1, 4]})
    assert pool.goals.tolist() == [4, 1, 4]
    assert (obs[0] == obs[2]).all() and (obs[0] != obs[1]).any()
    moved = pool.step(np.ones((3, 4)))[0]
    after, _ = pool.reset(options={"goals": [1, 0, 0], "reset_mask": [True, False, False]})
    np.testing.assert_array_equal(after, [obs[1], moved[1], moved[2]])


@both_simulators
def test_environments_change_task_between_episodes(sim):
    pool = small(sim=sim, num_goals=1)
    first, _ = pool.reset()
    pool.assign_tasks(np.array([0, 1, 1, 0]))
    play(pool, 11)
    assert pool.task_ids.tolist() == [0, 0, 1, 1]
    np.testing.assert_array_equal(play(pool, 1)[0, :, :39], first[[0, 2, 2, 0]])


@both_simulators
def test_restore_repeats_the_future_here_and_in_another_pool(sim):
    pool = small(sim=sim)
    pool.reset()
    now = play(pool, 17)[-1, :, :39]
    saved = pool.snapshot()
    future = play(pool, seed=1)
    for target in (pool, pool, small(sim=sim, seed=9)):
        np.testing.assert_array_equal(target.restore(saved), now)
        np.testing.assert_array_equal(play(target, seed=1), future)


def test_every_task_continues_exactly_from_a_snapshot():
    pool = handiwork.make(ALL_TASKS, 2, num_goals=2, threads=2)
    pool.reset()
    play(pool, 30)
    saved = pool.snapshot()
    future = play(pool, 20, seed=1)
    pool.reset()
    play(pool, 3, seed=2)
    pool.restore(saved)
    np.testing.assert_array_equal(play(pool, 20, seed=1), future)


def test_a_snapshot_of_another_pool_is_refused():
    pool = small()
    pool.reset()
    with pytest.raises(InputError, match="another suite"):
        small("door-open,push").restore(pool.snapshot())
    with pytest.raises(InputError, match="another goal_seed: 42, against 1"):
        small(goal_seed=1).restore(pool.snapshot())
    with pytest.raises(InputError, match="not dict"):
        pool.restore({})


@both_simulators
def test_bad_input_leaves_the_pool_as_it_was(sim):
    pool = small(sim=sim)
    with pytest.raises(InputError, match="call reset"):
        pool.step(np.zeros((4, 4)))
    pool.reset()
    for value in (np.nan, np.inf, 1e300):
        actions = np.zeros((4, 4))
        actions[2, 1] = value
        with pytest.raises(InputError, match=r"environment 2 \(door-open-v3\)"):
            pool.step(actions)
    for actions in (np.zeros(4), np.zeros((4, 3)), np.zeros((5, 4)), [[0], [0, 0]], "up", None):
        with pytest.raises(InputError, match=r"push-v3,door-open-v3 must .* shape \(4, 4\)"):
            pool.step(actions)
    for options, message in [
        ({"goals": [0, 5, 0, 0]}, r"environment 1 \(push-v3\) must be from 0 to 4"),
        ({"goals": [0, 0, 0, -1]}, "environment 3"),
        ({"goals": [0]}, "each of 4"),
        ({"goals": [0.5] * 4}, "whole number"),
        ({"reset_mask": [0, 1, 2, 3]}, "boolean"),
        ({"goal": [0] * 4}, "unknown reset option"),
    ]:
        with pytest.raises(InputError, match=message):
            pool.reset(seed=3, options=options)
    np.testing.assert_array_equal(play(pool), episode(sim=sim))
    pool.close()
    with pytest.raises(InputError, match="closed"):
        pool.step(np.zeros((4, 4)))


@both_simulators
def test_divergence_is_reported_and_the_step_undone(sim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pool = small(sim=sim)
    pool.reset()
    saved = pool.snapshot()
    if sim == "native":
        pool._rows[3, rows.PHYSICS + 1] = 1e30
    else:
        pool._envs[3].env.data.qpos[0] = 1e30
    with pytest.raises(HandiworkError, match=r"diverged in environment 3 \(door-open-v3\)"):
        pool.step(np.ones((4, 4)))
    for name, array in pool.snapshot().arrays.items():
        np.testing.assert_array_equal(array[:3], saved.arrays[name][:3], name)
    pool.restore(saved)
    np.testing.assert_array_equal(play(pool), episode(sim=sim))
    assert not list(tmp_path.iterdir())  # MuJoCo's log


@pytest.mark.parametrize(
    "settings",
    [
        {"envs_per_task": 0},
        {"envs_per_task": 10**9},
        {"seed": -1},
        {"goal_seed": 2**32},
        {"num_goals": 10**6},
        {"threads": 0},
        {"threads": 1.5},
        {"sim": "fast"},
        {"split": "dev"},
        {"max_episode_steps": 501},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must be"):
        handiwork.make("push", **settings)


def test_simulating_loads_no_jax():
    code = (
        "import sys, handiwork; handiwork.make('push', num_goals=5).reset();"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
