import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from handiwork.learn.allocation import allocate


def test_failing_tasks_get_more():
    # Ten spare environments, shared 1 : 0.25.
    task_ids = allocate(np.repeat([0, 1], 6), np.array([0.0, 1.0]), 0.25)
    assert task_ids.tolist() == [0] * 6 + [1] * 3 + [0] * 3


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=50), st.integers(1, 9), st.floats(0.01, 1))
def test_every_task_stays_and_no_environment_moves_needlessly(rates, each, share):
    start = np.repeat(np.arange(len(rates)), each)
    task_ids = allocate(start, np.array(rates), share)
    counts = np.bincount(task_ids, minlength=len(rates))
    assert counts.min() >= 1
    assert (task_ids != start).sum() == np.maximum(each - counts, 0).sum()
    np.testing.assert_array_equal(allocate(start, np.array(rates), 1.0), start)
