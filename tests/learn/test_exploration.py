from itertools import groupby

import numpy as np
import pytest

from handiwork.learn.exploration import RandomMoves


def test_a_shove_holds_one_action_and_is_recorded():
    shoves = RandomMoves(2, 8, np.random.default_rng(0))
    own = np.full((2, 4), 0.5, "f4")
    # The first environment is overridden at every twentieth step, the second never.
    actions = np.array([shoves.apply(own, np.array([t % 20 == 0, 0])) for t in range(1000)])
    overridden = shoves.take_history()
    np.testing.assert_array_equal(overridden, (actions != own)[..., :3].all(axis=-1))
    assert (actions[..., 3] == 0.5).all()
    assert not overridden[:, 1].any()
    held = [len(list(run)) for action, run in groupby(actions[:, 0].tolist()) if action[0] != 0.5]
    assert len(held) == 50 and set(held) == {4, 5, 6, 7, 8}
    assert not shoves.take_history().size


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_shove_lasts_as_many_steps_however_long_actions_are_held(repeat):
    shoves, own = RandomMoves(500, 12, np.random.default_rng(0)), np.zeros((500, 4), "f4")
    for decision in range(20):
        shoves.apply(own, np.full(500, decision == 0), repeat)
    steps = repeat * shoves.take_history().sum(axis=0)
    assert (steps.min(), steps.max()) == (6, 12)
