import numpy as np

from handiwork.learn.advantages import generalised_advantages, moments_by_task


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    # Three environments with the same numbers; after step 1 they go on, time out and terminate.
    def columns(*values):
        return np.tile(np.array(values, "f4")[:, None], 3)

    terminated, truncated = np.zeros((2, 3, 3), bool)
    truncated[1, 1] = terminated[1, 2] = True
    advantages = generalised_advantages(
        columns(1, 2, 3), columns(4, 2, 6), columns(2, 6, 8), terminated, truncated, 0.5, 0.5
    )
    # The errors are -2, 3 and 1, or 0 in the middle without the bootstrap; the decay is 1/4.
    expected = [[-1.1875, -1.25, -2.0], [3.25, 3.0, 0.0], [1.0, 1.0, 1.0]]
    np.testing.assert_allclose(advantages, expected)


def test_moments_by_task():
    means, variances = moments_by_task(np.array([1.0, 50, 3, 9]), np.array([0, 2, 0, -1]), 3)
    assert means.tolist() == [2.0, 0.0, 50.0] and variances.tolist() == [1.0, 0.0, 0.0]
