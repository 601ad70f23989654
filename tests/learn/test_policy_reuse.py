import numpy as np
import pytest

from handiwork.learn.collector import Step
from handiwork.learn.policy_reuse import PolicyReuse


def play(probabilities, pay, steps=3000, episode=500):
    """Who acts in 50 environments of each task, with shape (time, tasks, 50)."""
    tasks = len(probabilities)
    played, history = np.arange(tasks).repeat(50), []
    reuse = PolicyReuse(len(played), tasks, np.random.default_rng(0))
    reuse.probabilities = np.array(probabilities)
    for step in range(1, steps + 1):
        history.append(reuse.acting(played))
        rewards, ended = pay(played, history[-1]), np.full(len(played), step % episode == 0)
        reuse.step(Step(rewards, np.zeros_like(ended), ended, rewards, None, None))
    return np.array(history).reshape(steps, tasks, 50)


def test_other_policies_act_for_the_share_of_steps_asked_for():
    acting = play([0.0, 0.3, 1.0], lambda played, acting: np.zeros(len(played)))
    others = (acting != np.arange(3)[:, None]).mean(axis=(0, 2))
    assert others[0] == 0 and others[1] == pytest.approx(0.3, abs=0.04) and others[2] == 1


def test_each_task_comes_to_prefer_the_policy_that_raises_its_reward_most():
    best = np.array([7, 4, *[-1] * 8])
    acting = play([0.5, 0.5, *[0.0] * 8], lambda t, a: 1.0 * (a != t) + 3.0 * (a == best[t]))
    for task in (0, 1):
        counts = np.bincount(acting[1000:, task].ravel(), minlength=10)
        counts[task] = 0
        assert counts[best[task]] > 0.6 * counts.sum()
        assert np.count_nonzero(counts) == 9  # the rest are still tried


def test_a_choice_lasts_at_least_60_steps_and_ends_with_its_episode():
    acting = play([1.0] * 10, lambda played, acting: np.zeros(len(played)), 200, episode=50)
    assert np.flatnonzero(np.diff(acting, axis=0).any(axis=(1, 2))).tolist() == [49, 99, 149]
