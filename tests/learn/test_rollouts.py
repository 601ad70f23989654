import numpy as np
import pytest

import handiwork
from handiwork.learn.rollouts import Collector


def test_rollouts_keep_true_final_observations_and_count_episodes():
    collector = Collector(handiwork.make("reach", num_goals=1, max_episode_steps=60))
    expert = handiwork.load("expert")
    rollout = collector.collect(lambda obs, _: expert.act(obs, "reach"), 61)
    assert np.flatnonzero(rollout.truncated).tolist() == [59]
    np.testing.assert_array_equal(rollout.next_obs[:59], rollout.obs[1:60])
    np.testing.assert_array_equal(rollout.obs[60], rollout.obs[0])
    np.testing.assert_array_equal(rollout.next_obs[59, :, 18:36], rollout.obs[59, :, :18])
    assert list(collector.recent[0]) == [(1.0, pytest.approx(rollout.rewards[:60].sum()), 60)]
    assert collector.env_steps == 61


def test_warming_up_spreads_the_ends_of_episodes():
    collector = Collector(handiwork.make("reach", 4, num_goals=1, max_episode_steps=20))
    collector.warm_up(np.random.default_rng(0))
    rollout = collector.collect(lambda obs, _: np.zeros((4, 4), "f4"), 20)
    assert sorted(rollout.truncated.argmax(axis=0)) == [4, 9, 14, 19]
