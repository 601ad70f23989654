import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.learn.collector import Collector
from handiwork.learn.differences import find_pairs, fit_differences
from handiwork.learn.official import OfficialCollector
from handiwork.policy.encoder import Encoder


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_points_whose_distance_each_task_pays_for(seed):
    rng = np.random.default_rng(seed)
    obs, task_ids = rng.normal(1.0, 0.1, (1200, 20)), np.arange(1200) % 3
    gaps = [
        np.linalg.norm(obs[:, a : a + 3] - obs[:, b : b + 3], axis=1) for a, b in [(2, 9), (5, 16)]
    ]
    rewards = np.where(task_ids < 2, np.exp(-30 * gaps[0]), -1000 * gaps[1])
    assert find_pairs(obs, rewards, task_ids, 2) == ((2, 9), (5, 16))


def test_a_constant_reward_or_a_short_observation_does_no_harm():
    ids = np.zeros(9, int)
    assert len(set(find_pairs(np.ones((9, 12)), np.ones(9), ids))) == 4
    assert find_pairs(np.ones((9, 5)), np.arange(9.0), ids) == ()
    assert Encoder.with_differences((), np.ones((9, 5)), 1).features == "raw"


def test_the_features_are_the_observation_the_differences_and_their_tanh():
    encoder = Encoder("differences-1:0-3", np.zeros(12), np.ones(12), 1)
    obs = np.array([1.0, 2.0, 3.0, 1.0, 2.04, 0.0])
    wanted = [*obs, 0.0, -0.04, 3.0, 0.0, np.tanh(-1), 1.0, 1.0]
    np.testing.assert_allclose(encoder(obs, np.array(0)), wanted, atol=1e-6)
    assert encoder.observation_size == 6 and not encoder.hand_made
    with pytest.raises(InputError, match="found by exploring"):
        Encoder.fit("differences", obs[None], 1)


def test_under_the_published_rules_it_finds_the_hand_the_object_and_the_goal():
    collector = Collector(handiwork.make("reach,push,drawer-close", 4, physics="fast"))
    pairs = fit_differences(OfficialCollector(collector), np.random.default_rng(0)).pairs
    current = {tuple(sorted(i - 18 * (18 <= i < 36) for i in pair)) for pair in pairs}
    assert current >= {(0, 4), (0, 36)} and collector.env_steps == 12_000
