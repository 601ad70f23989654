import csv
import io

import numpy as np
import pytest

from handiwork.evaluation.intervals import binomial_interval, over_seeds
from handiwork.sweeps import summary
from handiwork.sweeps.plan import Planned


def outcome(task, point, **rates):
    scores = {name: {"success_rate": rate, "mean_return": 7.0} for name, rate in rates.items()}
    run = Planned("ppo", task, 1, point, {}, {}, None)
    return summary.Outcome(run, None, {"score": {"tasks": scores}}, "")


def test_the_interquartile_mean_leaves_out_a_quarter_at_each_end():
    assert over_seeds([np.c_[[0, 1, 2, 3, 4, 5, 6, 100]]], 0.25, False).value == 3.5
    assert over_seeds([[[0.25]], [[0.75]]], 0.25, True) == (0.5, None, None)


def test_runs_that_succeed_or_fail_have_the_binomial_interval_however_many_tasks_each_has():
    for tasks in 1, 10:
        _, *ends = over_seeds([np.tile(np.c_[[1, 1, 1, 0, 1]], tasks)], 0.0, True)
        assert ends == pytest.approx(binomial_interval(0.8, 5), abs=0.02)


def test_the_interval_of_a_mean_is_the_normal_one_for_many_seeds():
    scores = np.random.default_rng(0).beta(np.arange(1, 5)[:, None, None] / 4, 0.5, (4, 400, 1))
    _, low, high = over_seeds(scores, 0.0, True)
    error = np.sqrt(scores.var(axis=1).mean() / 1600)
    assert high - low == pytest.approx(2 * 1.96 * error + 1 / 400, rel=0.06)
    # Student's t for one degree of freedom is 12.706.
    assert over_seeds([[[10], [12]]], 0.0, False) == pytest.approx((11, -1.706, 23.706), abs=1e-3)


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
    low, high = (f"{100 * end:.1f}" for end in rows[0].mean[1:])
    assert summary.shown(rows)[1][:3] == ["1", "a,b", "2"]
    assert summary.shown(rows)[1][4] == f"55.0% ({low} to {high})"
    assert summary.shown(rows)[1][3].startswith("60.0% (")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", "-inf"])
def test_names_stay_text_in_a_spreadsheet(text):
    found = [outcome(text, {text: text, "number": "-0.3"}, **{text: 1.0})._replace(failure=text)]
    axes = found[0].run.point
    for content in summary.results_csv(axes, found), summary.summary_csv(axes, summary.rows(found)):
        header, line = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        assert text not in header + line
        assert header[0] == line[0] == f"'{text}" and line[1] == "-0.3"


def test_the_best_setting_has_the_highest_mean_over_all_its_runs():
    def verdict(*found):
        run, text = summary.best(found, summary.rows(found))
        return run and run.point["g"], text

    good = [outcome("a", {"g": "1"}, a=0.9), outcome("b", {"g": "1"}, b=0.5)]
    uneven = [outcome("a", {"g": "2"}, a=1.0), outcome("b", {"g": "2"}, b=0.2)]
    assert verdict(*uneven, *good) == (
        "1",
        "Best setting: g=1, with a mean of 70.0%, though these seeds cannot tell it from the next",
    )
    assert verdict(*good, uneven[0], uneven[1]._replace(result={}))[0] == "1"
    assert verdict(*good) == (None, "")
    uneven[0].result["score"]["vary"] = ["mass=2"]
    assert verdict(*uneven, *good)[0] is None and "--eval-vary" in verdict(*uneven, *good)[1]
