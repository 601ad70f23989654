"""Adapting by trying views, with a stand-in that knows one skill."""

import copy

import numpy as np
import pytest

import handiwork
from handiwork.algos.meta.inputs import Preprocessor
from handiwork.algos.meta.search import SearchingAgent, View


class Rightwards(handiwork.Agent):
    """It moves along +x and +y, as it sees them."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def act(self, obs, explore=False):
        return np.array([0.5, 0.5, 0, 0]) + explore * self.rng.uniform(-0.2, 0.2, 4)

    def feed(self, obs, action, reward, next_obs, ended):
        assert (action[:2] > 0).all() and (next_obs[:2] > obs[:2]).all()


def episode(agent, way, explore, steps=3):
    """Pays for moving along ``way``."""
    obs, actions, total = np.zeros(39), [], 0.0
    for step in range(steps):
        actions.append(agent.act(obs, explore))
        after, reward = obs + np.pad(actions[-1][:2], (0, 37)), 5 + actions[-1][:2] @ way
        agent.feed(obs, actions[-1], reward, after, step == steps - 1)
        obs, total = after, total + reward
    return total, np.array(actions)


def searching():
    return SearchingAgent(Rightwards, Preprocessor(None, "dense", 1), 0)


def test_a_view_mirrors_about_the_centre_and_lowers_the_object():
    obs = np.arange(39.0)
    wanted = obs.copy()
    wanted[[0, 4, 18, 22]], wanted[[6, 24]] = (20, 16, 2, -2), (5.5, 23.5)
    np.testing.assert_array_equal(View(x=-1, lower=0.5).seen(obs, np.array([10, 0])), wanted)


@pytest.mark.parametrize("way", [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_it_finds_the_mirror_and_repeats_its_best_episode(way):
    agent = searching()
    assert (episode(copy.deepcopy(agent), way, False)[1][:, :2] == 0.5).all()
    tried = [episode(agent, way, True) for _ in range(10)]
    assert all((np.sign(actions[:, :2]) == way).all() for _, actions in tried[7:])
    for _ in range(2):
        _, actions = episode(agent, way, False, steps=4)
        np.testing.assert_array_equal(actions[:3], max(tried, key=lambda pair: pair[0])[1])
        np.testing.assert_array_equal(actions[3, :2], 0.5 * np.array(way))


def test_the_full_reward_ends_the_search():
    agent = searching()
    assert all((episode(agent, (20, 20), True)[1][:, :2] > 0).all() for _ in range(8))


def test_a_users_own_episode_goes_to_the_plain_view():
    agent = searching()
    for _ in range(4):
        episode(agent, (-1, 1), True)
    agent.feed(np.zeros(39), np.ones(4), 1.0, np.ones(39), True)
    assert agent.act(np.zeros(39)).tolist() == [0.5, 0.5, 0, 0]
