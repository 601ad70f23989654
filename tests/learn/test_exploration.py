from itertools import groupby

import numpy as np
import pytest

from handiwork.learn.exploration import RandomMoves


def test_a_random_move_holds_one_action_and_is_recorded():
    moves = RandomMoves(2, 8, np.random.default_rng(0))
    own = np.full((2, 4), 0.5, "f4")
    # The first environment is overridden at every twentieth step, the second never.
    actions = np.array([moves.apply(own, np.array([t % 20 == 0, 0])) for t in range(1000)])
    overridden = moves.take_history()
    np.testing.assert_array_equal(overridden, (actions != own)[..., :3].all(axis=-1))
    assert (actions[..., 3] == 0.5).all()
    assert not overridden[:, 1].any()
    held = [len(list(run)) for action, run in groupby(actions[:, 0].tolist()) if action[0] != 0.5]
    assert len(held) == 50 and set(held) == {4, 5, 6, 7, 8}
    assert not moves.take_history().size


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_random_move_lasts_as_many_steps_however_long_actions_are_held(repeat):
    moves, own = RandomMoves(500, 12, np.random.default_rng(0)), np.zeros((500, 4), "f4")
    for decision in range(20):
        moves.apply(own, np.full(500, decision == 0), repeat)
    steps = repeat * moves.take_history().sum(axis=0)
    assert (steps.min(), steps.max()) == (6, 12)
