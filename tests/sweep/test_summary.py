import csv
import io

import numpy as np
import pytest

from handiwork.sweep import summary
from handiwork.sweep.plan import Planned
from handiwork.sweep.statistics import aggregate


def outcome(task, point, **rates):
    scores = {name: {"success_rate": rate, "mean_return": 7.0} for name, rate in rates.items()}
    run = Planned("ppo", task, 1, point, {}, {})
    return summary.Outcome(run, None, {"score": {"tasks": scores}}, "")


def test_the_interquartile_mean_leaves_out_a_quarter_at_each_end():
    assert aggregate([[0, 1, 2, 3], [4, 5, 6, 100]], 0.25).value == 3.5
    assert aggregate([[1.0], [3.0]], 0.25) == (2.0, None, None)


def test_the_interval_draws_seeds_and_keeps_tasks():
    assert aggregate([[0, 0, 0], [1, 1, 1]], 0.0) == (0.5, 0.5, 0.5)
    # The first task's mean is 0, 0.5 or 1, and each end has a chance of a quarter.
    assert aggregate([[0, 1], [4]], 0.0) == pytest.approx((5 / 3, 4 / 3, 2.0))


def test_the_interval_of_a_mean_is_the_normal_one_for_many_seeds():
    scores = np.random.default_rng(0).normal(np.arange(4)[:, None], 1.0, (4, 100))
    _, low, high = aggregate(scores.tolist(), 0.0)
    error = np.sqrt(scores.var(axis=1).mean() / 400)
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.06)


def test_rows_for_each_setting_and_task():
    slow, fast = {"rate": "1"}, {"rate": "2"}
    found = [
        *(outcome("a,b", slow, a=1.0, b=rate) for rate in (0.0, 0.2)),
        outcome("c", slow, c=0.3),
        outcome("c", fast, c=0.5),
        outcome("Hopper", fast, Hopper=None),
        outcome("c", fast),  # failed
    ]
    rows = summary.rows(found)
    assert [(row.point, row.task, row.runs, round(row.mean.value, 3)) for row in rows] == [
        (slow, "a,b", 2, 0.55),
        (slow, "c", 1, 0.3),
        (slow, "all", 3, 0.5),
        (fast, "c", 1, 0.5),
        (fast, "Hopper", 1, 7.0),  # returns, which do not mix with success rates
    ]
    assert summary.shown(rows)[1] == [
        "1",
        "a,b",
        "2",
        "60.0% (50.0 to 60.0)",
        "55.0% (50.0 to 60.0)",
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", "-inf"])
def test_names_stay_text_in_a_spreadsheet(text):
    found = [outcome(text, {text: text, "number": "-0.3"}, **{text: 1.0})._replace(failure=text)]
    axes = found[0].run.point
    for content in summary.results_csv(axes, found), summary.summary_csv(axes, summary.rows(found)):
        header, line = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        assert text not in header + line
        assert header[0] == line[0] == f"'{text}" and line[1] == "-0.3"
