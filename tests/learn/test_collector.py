import numpy as np
import pytest

import handiwork
from handiwork.evaluation.protocol import play
from handiwork.evaluation.trials import Trial
from handiwork.learn.collector import Collector
from handiwork.learn.explorer import episode_rules
from handiwork.learn.wrappers import REWARDS, RetryFailures


def test_rollouts_keep_true_final_observations_and_count_episodes():
    collector = Collector(handiwork.make("reach", num_goals=1, max_episode_steps=60))
    expert = handiwork.load("expert")
    rollout = collector.collect(lambda obs, _: expert.act(obs, "reach"), 61)
    assert np.flatnonzero(rollout.truncated).tolist() == [59]
    np.testing.assert_array_equal(rollout.next_obs[:59], rollout.obs[1:60])
    np.testing.assert_array_equal(rollout.obs[60], rollout.obs[0])
    np.testing.assert_array_equal(rollout.next_obs[59, :, 18:36], rollout.obs[59, :, :18])
    assert [episode[:4] for episode in collector.recent[0]] == [
        (1.0, pytest.approx(rollout.rewards[:60].sum()), 60, 42)
    ]
    assert collector.env_steps == 61


def test_warming_up_spreads_the_ends_of_episodes():
    collector = Collector(handiwork.make("reach", 4, num_goals=1, max_episode_steps=20))
    collector.warm_up(np.random.default_rng(0))
    rollout = collector.collect(lambda obs, _: np.zeros((4, 4), "f4"), 20)
    assert sorted(rollout.truncated.argmax(axis=0)) == [4, 9, 14, 19]


@pytest.mark.parametrize("sparse", [False, True])
def test_an_episode_can_end_on_success_or_some_steps_after(sparse):
    collector, expert = Collector(handiwork.make("reach", num_goals=1)), handiwork.load("expert")
    rules = episode_rules(collector, "success" if sparse else "dense", 5, 0.0)
    rollout = collector.collect(lambda obs, _: expert.act(obs, "reach"), 70, wrappers=rules)
    trial = Trial.checked("reach", episodes=1)
    last = int(play(expert, trial).lengths.item()) - 1 + (0 if sparse else 5)
    assert np.flatnonzero(rollout.terminated).tolist() == ([last] if sparse else [])
    assert np.flatnonzero(rollout.truncated).tolist() == ([] if sparse else [last])
    np.testing.assert_array_equal(rollout.obs[last + 1], rollout.obs[0])
    assert (rollout.rewards == rollout.terminated).all() == sparse
    assert [(e.success, e.length) for e in collector.recent[0]] == [(1.0, last + 1)]


@pytest.mark.parametrize(("model", "repeats"), [("random", 0.8), ("expert", 0.0)])
def test_only_failed_goals_are_played_again(model, repeats):
    collector = Collector(handiwork.make("push", 100, max_episode_steps=90))
    goals, policy = collector.pool.goals, handiwork.load(model)
    collector.collect(lambda obs, _: policy.act(obs, "push"), 90, wrappers=[RetryFailures(0.8)])
    assert (collector.pool.goals == goals).mean() == pytest.approx(repeats, abs=0.12)


def test_a_held_action_is_paid_for_each_step_of_its_own_episode():
    single, held = (
        Collector(handiwork.make("reach", num_goals=1, max_episode_steps=7)) for _ in range(2)
    )
    steps = single.collect(lambda *_: np.ones((1, 4), "f4"), 7)
    rollout = held.collect(lambda *_: np.ones((1, 4), "f4"), 4, repeat=3)
    sums = [part.sum() for part in np.split(steps.rewards, [3, 6])]
    np.testing.assert_allclose(rollout.rewards[:, 0], [*sums, sums[0]])
    np.testing.assert_array_equal(rollout.next_obs, steps.next_obs[[2, 5, 6, 2]])
    assert rollout.truncated[:, 0].tolist() == [False, False, True, False]
    assert held.recent == single.recent and held.env_steps == 12


def test_the_compressed_reward():
    paid = REWARDS["compressed"](np.array([0.0, 0.1, 10.0]), np.array([False, False, True]))
    np.testing.assert_allclose(paid, [0.0, np.log(2) + 0.02, np.log(101) + 2 + 2])


def test_a_carry_goes_from_step_to_step_and_is_cleared_with_its_episode():
    collector, seen = Collector(handiwork.make("reach", 2, num_goals=1, max_episode_steps=3)), []

    def step(carry, obs, task_ids):
        seen.append(carry["age"][:, 0].tolist())
        return {"age": carry["age"] + 1}, np.zeros((2, 4), "f4")

    _, carry = collector.unroll(step, {"age": np.zeros((2, 5), "f4")}, 1)
    collector.restart(np.array([False, True]))
    _, carry = collector.unroll(step, carry, 4)
    assert seen == [[0, 0], [1, 1], [2, 2], [0, 3], [1, 0]] and carry["age"].dtype == "f4"


def test_dict_observations_keep_their_true_final_ones():
    plain, seeing = (
        Collector(handiwork.make("reach", 2, num_goals=1, max_episode_steps=3, camera=camera))
        for camera in (None, handiwork.Camera(size=8))
    )
    ours, theirs = (c.collect(lambda *_: np.ones((2, 4), "f4"), 4) for c in (plain, seeing))
    np.testing.assert_array_equal(theirs.obs["observation"], ours.obs)
    np.testing.assert_array_equal(theirs.next_obs["observation"], ours.next_obs)
    assert theirs.since(1).obs["rgb"].shape == (3, 2, 8, 8, 3)
