import numpy as np
import pytest

import handiwork
from handiwork.algos.ppo.archive import StateArchive
from handiwork.learn.collector import Collector, Endings


def test_a_saved_state_goes_on_bit_for_bit_in_another_environment():
    pool, expert = handiwork.make("push", 2, max_episode_steps=100), handiwork.load("expert")
    obs, _ = pool.reset(options={"goals": [3, 4]})
    for _ in range(40):
        obs = pool.step(expert.act(obs, "push"))[0]
    obs = pool.set_states(np.array([1]), pool.get_states(np.array([0])), 5)
    assert pool.goals.tolist() == [3, 3]
    for step in range(5):
        obs, rewards, _, truncated, info = pool.step(expert.act(obs, "push"))
        np.testing.assert_array_equal(*info.get("final_obs", obs))
        assert rewards[0] == rewards[1] and truncated.tolist() == [False, step == 4]


def test_rare_levels_of_reward_are_returned_to_more_often():
    pool = handiwork.make("reach,push", 2000)
    collector, everyone = Collector(pool), Endings(np.ones(4000, bool), None, None, None)
    pool.reset(options={"goals": np.where(np.arange(4000) < 6, 1, 0)})
    archive = StateArchive(pool, 10)
    # Of reach's environments, 6 find a high reward on goal 1, and 1,590 a low one on goal 0.
    archive.visit(np.arange(1596), 5.0 * pool.goals, np.zeros(4000, bool))
    archive.commit()
    archive.plan(np.array([0.8, 0.8]))
    archive.start_episodes(collector, everyone)
    moved = collector.state()["resumed"]
    assert moved[:2000].mean() == pytest.approx(0.8, abs=0.03) and not moved[2000:].any()
    assert pool.goals[moved].mean() == pytest.approx((1 / 4) / (1 / 4 + 1 / 40), abs=0.025)
    assert not archive.has_plan.any()  # a plan serves once


def test_episodes_from_archived_states_are_short_and_count_towards_no_success_rate():
    collector = Collector(handiwork.make("reach", 8, num_goals=1, max_episode_steps=80))
    archive = StateArchive(collector.pool, 20)
    expert, start = handiwork.load("expert"), collector.pool.reset()[0]
    collector.collect(lambda obs, _: expert.act(obs, "reach"), 79, wrappers=[archive])
    archive.commit()
    archive.plan(np.ones(1))
    rollout = collector.collect(lambda obs, _: np.zeros((8, 4), "f4"), 22, wrappers=[archive])
    assert np.flatnonzero(rollout.truncated.any(axis=1)).tolist() == [0, 20]
    assert (rollout.obs[1] != start).any(axis=1).all()
    np.testing.assert_array_equal(rollout.obs[21], start)
    assert [episode.length for episode in collector.recent[0]] == [80] * 8
