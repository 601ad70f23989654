from handiwork.run.forecast import Forecast


def warnings(points):
    forecast = Forecast()
    return [(s, said) for s, progress in points if (said := forecast.warning(s, progress))]


def test_a_run_of_fifty_hours_says_so_once_and_early():
    ((when, said),) = warnings((second, second / 180_000) for second in range(1, 5000))
    assert when == 16 and "about 50 more hours" in said


def test_a_slow_first_round_does_not_count_and_a_fast_start_hides_nothing():
    assert not warnings((300 + second, second / 80_000) for second in range(1, 5000))
    ((when, _),) = warnings((s, min(s, 20) / 2000 + s / 360_000) for s in range(1, 5000))
    assert when < 120
