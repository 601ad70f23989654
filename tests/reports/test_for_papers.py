"""Tables and figures of final scores."""

import csv
import json
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.evaluation.intervals import improvement
from handiwork.reports import aggregates, curves, figure, labels
from handiwork.reports.runs import find_groups

TASKS = ("push-v3", "reach-v3")
OURS, THEIRS = [[1.0, 0.8], [0.6, 0.0]], [[0.6, 0.2], [0.4, 0.4], [0.0, 0.9]]


def finished(folder, rates, seed=0, task="push-v3,reach-v3", score=(), **settings):
    folder.mkdir(parents=True)
    lines = {"algorithm": "ppo", "task": task, "seed": seed} | settings
    (folder / "config.toml").write_text(
        "".join(f"{k} = {json.dumps(v)}\n" for k, v in lines.items())
    )
    points = (
        {"env_steps": x, "seconds": x, curves.SUCCESS: x / 10, "losses/own": x % 2}
        for x in range(11)
    )
    (folder / "metrics.jsonl").write_text("".join(json.dumps(point) + "\n" for point in points))
    each = {
        t: {"success_rate": r, "mean_return": 1.0}
        for t, r in zip(task.split(","), rates, strict=True)
    }
    score = {"success_rate": np.mean(rates), "tasks": each, "sim": "stock", **dict(score)}
    result = {"format_version": 5, "env_steps": 10, "seconds": 10, "score": score}
    (folder / "result.json").write_text(json.dumps(result))


def study(folder, *groups):
    for number, scores in enumerate(groups):
        for seed, rates in enumerate(scores):
            finished(folder / f"{number:02}-{seed}", list(rates), seed, gamma=number / 100)
    return folder


def scored(folder):
    groups = find_groups([str(folder)])
    return aggregates.of_groups(groups, labels.names(groups))


def test_hand_worked_figures(tmp_path):
    ours, theirs = scored(study(tmp_path, OURS, THEIRS))
    assert (ours.mean.value, ours.iqm.value) == pytest.approx((0.6, 0.7))
    assert ours.profile(np.array([0.0, 0.6, 0.9])).mean(axis=0).tolist() == [0.75, 0.5, 0.25]
    # On push, five wins and a tie of six pairs. On reach, two wins.
    assert improvement(ours.scores, theirs.scores).value == pytest.approx((5.5 + 2) / 12)
    there, back = improvement(ours.scores, theirs.scores), improvement(theirs.scores, ours.scores)
    assert there.low < there.value < there.high and there.low == pytest.approx(
        1 - back.high, abs=0.03
    )


def test_the_interval_of_improvement_holds_the_truth():
    rng = np.random.default_rng(0)
    found = [improvement(rng.normal(1, 1, (5, 1)), rng.normal(0, 1, (5, 1))) for _ in range(200)]
    assert np.mean([low <= 0.7602 <= high for _, low, high in found]) >= 0.95
    many = improvement(rng.normal(1, 1, (200, 1)), rng.normal(0, 1, (200, 1)))
    assert many.high - many.low < 0.12


def test_the_figures_are_those_of_rliable(tmp_path):
    """`examples/requirements.txt` leaves it out; CONTRIBUTING.md says how to run this."""
    metrics, library = (pytest.importorskip(f"rliable.{name}") for name in ("metrics", "library"))
    arrays = [np.random.default_rng(n).integers(0, 6, (n, 2)) / 5 for n in (3, 5, 8)]
    found, levels = scored(study(tmp_path, *arrays)), np.linspace(0, 1, 7)
    for one, scores in zip(found, arrays, strict=True):
        assert one.mean.value == pytest.approx(metrics.aggregate_mean(scores))
        assert one.iqm.value == pytest.approx(metrics.aggregate_iqm(scores))
        wanted = library.score_distributions(scores, levels)
        np.testing.assert_allclose(one.profile(levels).mean(axis=0), wanted)
    for a, b in combinations(found, 2):
        wanted = metrics.probability_of_improvement(a.scores, b.scores)
        assert improvement(a.scores, b.scores).value == pytest.approx(wanted)


def test_other_budgets_tasks_and_conditions_are_never_pooled(tmp_path):
    finished(tmp_path / "a", [1, 1], 0, steps=10)
    finished(tmp_path / "b", [0, 0], 1, steps=20)
    finished(tmp_path / "c", [0.5], 2, "push-v3", steps=10)
    finished(tmp_path / "d", [0.2, 0.2], 3, steps=10, score={"protocol": "evo1"})
    found = scored(tmp_path)
    assert sorted(one.mean for one in found) == [(rate, None, None) for rate in (0, 0.2, 0.5, 1)]
    assert sorted([one.mean.value for one in own] for own in aggregates.comparable(found)) == [
        [0.2],
        [0.5],
        [1, 0],
    ]
    assert "one seed has no interval" in handiwork.report(tmp_path, tmp_path / "t.md").read_text()


def test_names_stay_text_in_every_table(tmp_path, capsys):
    runs, names = study(tmp_path / "runs", OURS, THEIRS), ["=1+1 | <b>", "[a]_\\input{x}%\n&"]
    with handiwork.report(runs, tmp_path / "t.csv", labels=names).open(
        encoding="utf-8-sig"
    ) as file:
        rows = list(csv.DictReader(file))
    assert (rows[1]["method"], rows[1]["statistic"], rows[1]["value"]) == (
        "'=1+1 | <b>",
        "iqm",
        "0.7",
    )
    assert [row["task"] for row in rows[2:4]] == list(TASKS) and rows[4]["value"] == "0.625"
    text = handiwork.report(runs, tmp_path / "t.md", labels=names).read_text()
    assert r"| =1+1 \| \<b\> | push-v3,reach-v3 | 10 | 2 | 60.0% (" in text
    text = handiwork.report(runs, tmp_path / "t.TEX", labels=names).read_text()
    assert (
        "\n{[}a]\\_\\textbackslash{}input\\{x\\}\\% \\& & push-v3,reach-v3 & 10 & 3 & 41.7\\% ("
        in text
    )
    assert text.count(r"\begin{tabular}") == 3
    assert main(["report", str(runs), "--labels", "one", "--out", str(tmp_path / "t.md")]) == 2
    assert "2 different labels, for these in turn: gamma 0.0; gamma 0.01" in capsys.readouterr().err


@pytest.mark.parametrize(("metric", "size"), [(None, None), ("profile", (7, 4)), ("own", (3.3, 6))])
def test_a_legend_of_twenty_stays_off_the_curves_and_the_labels(tmp_path, metric, size):
    groups = find_groups([str(study(tmp_path, *[OURS] * 20))])
    names = [f"_Method ${number}$ with a long name" for number in range(20)]
    axes = figure.draw(groups, names, "env_steps", metric, size, 0.0)
    (whole := axes.get_figure()).draw_without_rendering()
    (legend,) = whole.legends
    box = legend.get_window_extent()
    assert not box.overlaps(axes.get_tightbbox()) and axes.bbox.height > 0.8 * whole.dpi
    assert whole.bbox.contains(*box.min) and whole.bbox.contains(*box.max)
    assert size is None or tuple(whole.get_size_inches()) == size
    texts = [
        node.text
        for node in ElementTree.fromstring(curves.save(axes, "svg")).iterfind(".//{*}text")
    ]
    assert "push-v3,reach-v3" in texts and sum(text.startswith("_Method $") for text in texts) == 20


def test_a_figure_has_a_panel_for_each_task_and_refuses_what_cannot_be_drawn(tmp_path):
    for task in TASKS:
        finished(tmp_path / task, [1.0], task=task)
    groups = find_groups([str(tmp_path)])
    whole = figure.draw(groups, labels.names(groups), "env_steps", "Losses/Own", None, 0.3).figure
    assert tuple(axes.get_title() for axes in whole.axes) == TASKS
    assert [text.get_text() for text in whole.legends[0].get_texts()] == ["ppo (n = 1)"]
    assert whole.axes[0].lines[0].get_ydata().max() == pytest.approx(2 / 3, abs=0.02)
    with pytest.raises(InputError, match=r"success, profile, or a key .* losses/own"):
        handiwork.report(tmp_path, tmp_path / "a.pdf", metric="loss")
    with pytest.raises(InputError, match="give a height of"):
        handiwork.report(tmp_path, tmp_path / "a.pdf", size=(2, 1.5), labels=["long " * 20])
    assert not list(tmp_path.glob("*.pdf"))


def test_smoothing_is_centred_and_keeps_the_ends():
    assert curves.smoothed(np.array([0.0, 3, 0, 6, 9]), 0.5).tolist() == [0, 1, 3, 5, 9]


def test_demonstrations_are_summed_up_by_task(tmp_path, capsys):
    def episode(task, actions, won):
        steps = len(actions)
        arrays = {"observations": np.zeros((steps + 1, 3)), "rewards": [2.0] * steps}
        return handiwork.Demonstration(
            task=task, actions=actions, successes=[won] * steps, **arrays
        )

    episodes = [episode("=a", [[0.5, 0]], True), episode("=a", [[-1, 0.25]] * 3, False)]
    folder = handiwork.save_demos([*episodes, episode("b", [[0, 0]], True)], tmp_path / "demos")
    line = handiwork.report(episodes, tmp_path / "t.csv").read_text().splitlines()[1]
    assert line.endswith(",'=a,2,0.5,2.0,1.0,3.0,4.0,2.0,6.0,-1.0,0.5,0.0,0.25")
    assert main(["report", str(folder), "--out", str(tmp_path / "page.html")]) == 0
    assert (
        "<td>2 (1 to 3)</td>" in (tmp_path / "page.html").read_text()
        and "50%" in capsys.readouterr().out
    )
