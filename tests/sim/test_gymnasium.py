"""Others' environments as a pool, and our tasks as plain environments."""

import os

import gymnasium
import numpy as np
import pytest
import toys  # noqa: F401 (registers its environments)
from gymnasium.utils.env_checker import check_env

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.sim.seeding import reset_seed


@pytest.mark.parametrize(("name", "threads"), [("Hopper-v5", 3), ("Pendulum-v1", 1)])
def test_a_pool_equals_the_environments_themselves(name, threads):
    pool = handiwork.make(name, 4, goal_seed=7, max_episode_steps=30, threads=threads)
    envs = [gymnasium.make(name, max_episode_steps=30) for _ in range(4)]
    obs, _ = pool.reset()
    pool.action_space.seed(0)
    restart, endings = np.ones(4, bool), np.zeros(2, int)
    for _ in range(100):
        for index in np.flatnonzero(restart):
            first, _ = envs[index].reset(seed=reset_seed(7, int(pool.goals[index])))
            np.testing.assert_array_equal(obs[index], first)
        actions = pool.action_space.sample()
        obs, rewards, terminated, truncated, info = pool.step(actions)
        *theirs, _ = zip(*(env.step(a) for env, a in zip(envs, actions, strict=True)), strict=True)
        ours = info.get("final_obs", obs), rewards, terminated, truncated
        for our, their in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(our, their)
        restart = terminated | truncated
        endings += terminated.sum(), truncated.sum()
    assert endings[1] and bool(endings[0]) == (name == "Hopper-v5")

    saved = pool.snapshot()
    after = pool.step(actions)[0]
    np.testing.assert_array_equal(pool.restore(saved), obs)
    np.testing.assert_array_equal(pool.step(actions)[0], after)
    pool.close()


@pytest.mark.parametrize(("name", "processes"), [("Exit-pid-v0", 3), ("ExitLocal-v0", 1)])
def test_it_steps_on_as_many_processes_as_it_can(name, processes, caplog):
    pool = handiwork.make(name, 5, threads=3)
    pool.reset()
    pids = set(pool.step(np.full((5, 1), 10.0))[1].astype(int))
    pool.close()
    assert len(pids) == processes and ("steps on one core" in caplog.text) == (processes == 1)
    for pid in pids - {os.getpid()}:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_faults_in_an_environment_are_named(caplog):
    pool = handiwork.make("Exit-raises-v0", 2, threads=2)
    pool.reset()
    with pytest.raises(HandiworkError, match="RuntimeError: the gears are stuck"):
        pool.step(np.full((2, 1), 10.0))

    pool = handiwork.make("Exit-unseeded-v0")
    pool.reset()
    pool.restore(pool.snapshot())
    assert "its episodes restart" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("FrozenLake-v1", "Discrete observations; observations must be a Box"),
        ("Hoper-v5", "nearest names are Hopper-v5"),
        ("no_such_module:Thing-v0", "cannot import no_such_module"),
        ("reach,Pendulum-v1", "give Pendulum-v1 alone"),
    ],
)
def test_what_cannot_be_trained_on_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        handiwork.make(name)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_a_task_is_a_gymnasium_environment():
    env = gymnasium.make("handiwork/push-v3", num_goals=5)
    check_env(env.unwrapped)
    stock = handiwork.make("push-v3", num_goals=5, sim="stock")
    obs, _ = env.reset(options={"goal": 3})
    np.testing.assert_array_equal(obs, stock.reset(options={"goals": [3]})[0][0])
    for step in range(1, 501):
        action = np.sin(step * np.arange(1, 5) / 50, dtype="f4")
        obs, reward, terminated, truncated, info = env.step(action)
        their_obs, their_rewards, _, _, theirs = stock.step(action[None])
        assert (terminated, truncated) == (False, step == 500)
        assert (reward, info["success"]) == (pytest.approx(their_rewards[0]), theirs["success"][0])
        np.testing.assert_allclose(obs, theirs.get("final_obs", their_obs)[0], atol=1e-9)
    with pytest.raises(InputError, match="call reset"):
        env.step(action)
