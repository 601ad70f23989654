import numpy as np
import pytest

from handiwork.learn.collector import Rollout
from handiwork.learn.replay import Replay, n_step_transitions


def rollout(rewards, terminated=False, truncated=False, task_ids=0):
    """Step ``t`` observes ``t`` and leads to ``t + 0.5``."""
    rewards = np.array(rewards, float).reshape(len(rewards), -1)
    obs = np.broadcast_to(np.arange(len(rewards))[:, None, None], (*rewards.shape, 1)) * 1.0
    tasks, *ends = (np.broadcast_to(a, rewards.shape) for a in (task_ids, terminated, truncated))
    return Rollout(obs, tasks, -obs.astype("f4"), rewards, obs + 0.5, *ends)


def test_hand_worked_three_step_returns():
    step = np.arange(8)[:, None]
    made = n_step_transitions(rollout(2 ** np.arange(8), step == 5, step == 2), 3, 0.5)
    assert made.rewards[:, 0].tolist() == [3, 4, 4, 24, 32, 32]
    assert made.discounts[:, 0].tolist() == [0.125, 0.25, 0.5, 0, 0, 0]
    assert made.next_obs[:, 0, 0].tolist() == [2.5, 2.5, 2.5, 5.5, 5.5, 5.5]
    assert made.actions[:, 0, 0].tolist() == [0, -1, -2, -3, -4, -5]


@pytest.mark.parametrize("seed", range(5))
def test_how_steps_are_split_into_rollouts_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    ends = rng.random((2, 60, 3)) < 0.1
    steps = rollout(rng.random((60, 3)), *ends, task_ids=[0, 1, 1])
    n = int(rng.integers(1, 6))
    whole = Replay(1000, 2, n, 0.9, steps)
    first, *rest = (Rollout(*(a[i] for a in steps)) for i in np.split(np.arange(60), [1, 3, 4, 30]))
    pieces = Replay(1000, 2, n, 0.9, first)
    for piece in rest:
        pieces.add(piece)
    assert pieces.sizes.tolist() == [61 - n, 2 * (61 - n)]
    np.testing.assert_equal(pieces.state()["rings"], whole.state()["rings"])


def test_a_full_ring_keeps_its_newest_steps_and_spares_the_other_tasks():
    replay = Replay(8, 2, 1, 0.9, rollout([100.0], task_ids=1))
    replay.add(rollout([1, 2, 3]))
    replay.add(rollout([4, 5, 6]))
    drawn = replay.sample(np.tile([0, 1], (200, 1)), np.random.default_rng(0))
    assert [set(column) for column in drawn.rewards.T] == [{3, 4, 5, 6}, {100}]
    np.testing.assert_allclose(replay.reward_sizes(), [np.sqrt(86 / 4), 100])
