"""The loops and wrappers that Gymnasium's users have, with its own vector as the oracle."""

import copy
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

import handiwork
from handiwork import InputError
from handiwork.sim.metaworld.native_pool import NativePool

STACK = Path(__file__).parents[2] / "examples" / "stack.py"
ONE_GOAL = {"num_goals": 1, "max_episode_steps": 4}


class Doors(gymnasium.Env):
    """Action 5, 6 or 7 opens a door, and the one that is shown pays."""

    observation_space = Dict(
        {"shown": Box(0, 1, (3,)), "extra": Dict({"b": Box(0, 9, (1, 1)), "a": Box(0, 9, ())})}
    )
    action_space = Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = self.np_random.integers(3)
        return self._obs(), {}

    def step(self, action):
        assert action in self.action_space
        won = action == 5 + self.door
        return self._obs(), float(won), True, False, {"success": won, "width": 2, "note": "text"}

    def _obs(self):
        return {"shown": np.eye(3, dtype="f4")[self.door], "extra": {"b": [[8]], "a": 7}}


gymnasium.register("Doors-v0", Doors)


@pytest.mark.parametrize("sim", ["native", "stock"])
def test_next_step_autoreset_equals_gymnasiums_own_vector(sim):
    options = ONE_GOAL | {"sim": sim}
    ours = gymnasium.make_vec("handiwork/push-v3", 2, **options)
    theirs = gymnasium.make_vec("handiwork/push-v3", 2, "sync", **options)
    assert isinstance(ours, NativePool) == (sim == "native")
    assert ours.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    np.testing.assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for actions in np.random.default_rng(0).uniform(-1, 1, (12, 2, 4)).astype("f4"):
        ours = copy.deepcopy(ours) if sim == "native" else ours  # also between an end and its reset
        np.testing.assert_equal(ours.step(actions)[:4], theirs.step(actions)[:4])


def test_an_ended_gymnasium_episode_is_not_stepped_and_survives_a_snapshot():
    pool = handiwork.make("Exit-v0", num_envs=2, autoreset_mode="NextStep", threads=1)
    start = pool.reset()[0]
    obs, _, terminated, _, info = pool.step([[12.0], [10.0]])
    assert terminated.tolist() == [True, False] and (obs == start).all() and "final_obs" not in info
    saved = pool.snapshot()
    for _ in range(2):
        _, rewards, terminated, _, _ = pool.step([[12.0], [10.0]])
        assert rewards.tolist() == [0.0, 1.0] and not terminated.any()
        pool.restore(saved)
    with pytest.raises(InputError, match="autoreset_mode"):
        handiwork.make("Exit-v0", 2, threads=1).restore(saved)


def test_with_autoreset_disabled_an_ended_episode_waits():
    pool = handiwork.make("reach", num_envs=2, autoreset_mode=AutoresetMode.DISABLED, **ONE_GOAL)
    start, actions = pool.reset()[0], np.ones((2, 4))
    assert [pool.step(actions)[3].all() for _ in range(4)] == [False, False, False, True]
    pool.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(InputError, match=r"environment 1 .* has ended"):
        pool.step(actions)
    assert (pool.reset(options={"reset_mask": np.array([False, True])})[0] == start).all()
    assert not pool.step(actions)[3].any()


def test_the_observation_wrappers_take_a_pool():
    pool = handiwork.make(
        "push", num_envs=3, autoreset_mode="next_step", goal_dict=True, **ONE_GOAL
    )
    flat = vector.DtypeObservation(vector.FlattenObservation(pool), np.float32)
    wrapped = vector.RecordEpisodeStatistics(vector.NormalizeObservation(flat))
    wrapped.reset(seed=0)
    obs, *_, info = [wrapped.step(np.ones((3, 4))) for _ in range(9)][-1]
    assert (
        obs.shape == (3, 42)
        and obs.dtype == np.float32
        and info["episode"]["l"].tolist() == [4] * 3
    )


def test_a_suite_is_a_vector_and_its_size_is_checked():
    assert gymnasium.make_vec("handiwork/MT10", 20).task_ids.tolist() == sorted([*range(10)] * 2)
    with pytest.raises(InputError, match="multiple of the 10 tasks"):
        gymnasium.make_vec("handiwork/MT10", 8)
    with pytest.raises(InputError, match="leave one out"):
        handiwork.make("push", 2, num_envs=2)


def test_width_and_height_size_the_frame_and_not_the_observation():
    options = {"render_mode": "rgb_array", "width": 64, "height": 48, "num_goals": 1}
    env = gymnasium.make("handiwork/push-v3", **options)
    assert env.reset()[0].shape == (39,) and env.render().shape == (48, 64, 3)
    pool = handiwork.make("push", camera=handiwork.Camera(size=16), **options)
    assert pool.reset()[0]["rgb"].shape == (1, 16, 16, 3) and pool.render()[0].shape == (48, 64, 3)
    with pytest.raises(InputError, match="rgb_array"):
        handiwork.make("push", render_mode="ansi")


def test_a_users_task_gets_an_id(tmp_path):
    name = handiwork.register(STACK)
    assert name == "handiwork/stack-v0" == handiwork.register(str(STACK))
    wanted = handiwork.make(STACK, num_goals=1).reset()[0]
    assert (gymnasium.make(name, num_goals=1).reset()[0] == wanted[0]).all()
    assert (gymnasium.make_vec(name, 2, num_goals=1).reset()[0] == wanted).all()
    assert handiwork.make(name, num_goals=1).tasks == ("stack.py",)
    with pytest.raises(InputError, match="rename one"):
        handiwork.register(shutil.copy(STACK, tmp_path))


def test_ppo_learns_discrete_actions_from_a_nested_dict(tmp_path):
    config = handiwork.PPOConfig(
        hidden_sizes=(16,), episode_steps=2, rollout_steps=8, learning_rate=0.01
    )
    run = toys.train(tmp_path / "a", config, task="Doors-v0", steps=6000, threads=1)
    assert run.metrics["tasks/Doors-v0_width"][-1] == 2
    assert run.metrics["losses/entropy_loss"][0] == pytest.approx(np.log(3), abs=0.15)
    policy = handiwork.load(run)
    assert (
        policy.kind == "categorical" and handiwork.evaluate(policy, "Doors-v0")["success_rate"] == 1
    )
    obs, _ = (env := Doors()).reset(seed=3)
    assert policy.act(obs) == env.door == policy.act([7, 8, *obs["shown"]])
    function = handiwork.evaluate(lambda batch: batch["state"][:, 2:].argmax(axis=1), "Doors-v0")
    assert function["success_rate"] == 1
    assert 0.1 < handiwork.evaluate("random", "Doors-v0")["success_rate"] < 0.6
    with pytest.raises(InputError, match="3 discrete actions, and Line-v0 has continuous"):
        policy.on(handiwork.make("Line-v0", threads=1))


@pytest.mark.parametrize("actions", [[0.5], [3], [-1], [[0, 1]]])
def test_a_discrete_action_is_one_of_the_choices(actions):
    pool = handiwork.make("Doors-v0", threads=1)
    pool.reset()
    assert pool.single_action_space == Discrete(3) and pool.step(pool.action_space.sample())[2]
    with pytest.raises(InputError, match="whole numbers from 0 to 2"):
        pool.step(actions)
