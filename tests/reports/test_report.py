"""The page as Chromium shows it."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from toys import TINY, train

from handiwork.cli import main
from handiwork.policy.loading import ZOO
from handiwork.reports import curves, labels, tables
from handiwork.reports.runs import find_groups

SAMPLES = Path(__file__).parent.parent / "samples"
HOSTILE = "<img src=x onerror=alert(1)> $\\frac$ & {{ 7*7 }} é"


@pytest.fixture(scope="module")
def visit():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    assert program, "these tests need Chromium: apt install chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)

        def open_page(file, width=1200):
            page, events = browser.new_page(viewport={"width": width, "height": 800}), []
            page.on("request", lambda request: events.append(request.url))
            page.on("console", lambda message: events.append(message.text))
            page.goto(file.as_uri())
            assert [event for event in events if not event.startswith("data:")] == [file.as_uri()]
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_page


def report(tmp_path, *arguments):
    assert main(["report", *map(str, arguments), "--out", str(tmp_path / "report.html")]) == 0
    return tmp_path / "report.html"


def written(path, seed, points):
    path.mkdir(parents=True)
    (path / "config.toml").write_text(f'algorithm = "ppo"\ntask = "push-v3"\nseed = {seed}\n')
    keys = ("env_steps", "seconds", curves.SUCCESS, "charts/push-v3_success_rate")
    lines = (dict(zip(keys, (x, 6 * x, y, y), strict=True)) for x, y in points)
    (path / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_hand_worked_means_and_intervals(tmp_path):
    written(tmp_path / "a", 0, [(0, 0.0), (10, 0.2), (20, 0.9)])
    written(tmp_path / "b", 1, [(0, 0.0), (10, 0.6)])
    (group,) = find_groups([str(tmp_path), str(tmp_path / "a")])
    band = curves.band(group.runs, "env_steps", curves.SUCCESS)
    # Uniform weights on 0, 0.2 and 0.6 give a mean under x with probability x² / (0.2 * 0.6).
    # Those on 0.2, 0.6 and 1 give one over 1 - x with probability x² / (0.8 * 0.4).
    wanted = [10, 0.4, (0.025 * 0.12) ** 0.5, 1 - (0.025 * 0.32) ** 0.5]
    np.testing.assert_allclose(np.array(band)[:, band.x == 10].ravel(), wanted, atol=0.01)
    np.testing.assert_allclose(np.array(band)[:, -1], [20, 0.9, np.nan, np.nan])
    minutes, rates = tables.success_map(group)
    assert (minutes[-1], rates["push-v3"][0], rates["push-v3"][-1]) == (2.0, 0.0, 0.9)


def test_a_folder_of_sweeps_gives_all_their_runs_and_nothing_within_a_run(tmp_path):
    for seed, name in enumerate(["a", "one/b", "study/two/c", "a/turn", ".trash/d", ".e"]):
        written(tmp_path / name, seed, [(0, 0.0)])
    (tmp_path / "one/site").mkdir()
    (tmp_path / "one/site/config.toml").write_text('title = "no run"')
    (tmp_path / "study/loop").symlink_to(tmp_path)
    (group,) = find_groups([str(tmp_path)])
    assert sorted(run.name for run in group.runs) == [".e", "a", "b", "c"]


def test_a_seed_counts_once_and_a_setting_that_one_run_lacks_differs(tmp_path):
    written(tmp_path / "a", 0, [(0, 0.0), (10, 0.2)])
    written(tmp_path / "b", 0, [(0, 0.0), (10, 0.2), (20, 0.9)])
    with (written(tmp_path / "c", 0, []) / "config.toml").open("a") as file:
        file.write(f'[ppo]\nreward = "dense"\ndemos = "{tmp_path}/private/shown"\n')
    groups = find_groups([str(tmp_path)])
    assert [run.name for run in groups[0].runs] == ["b"]
    assert labels.names(groups) == ["ppo", "reward dense"]
    differing, shared = labels.settings(groups)
    assert (differing["reward"], differing["demos"]) == (["", "dense"], ["", "shown"])
    assert shared == {"algorithm": "ppo", "task": "push-v3"}


def test_nothing_that_is_shared_shows_a_folder(tmp_path):
    for name in "a", "b":
        (tmp_path / name).mkdir()
        config = written(tmp_path / name / "run", 0, [(5, 0.5)]) / "config.toml"
        config.write_text(config.read_text().replace("push-v3", f"{tmp_path}/{name}/mine.py"))
        (config.parent / "policy.safetensors").write_bytes(b"torn")
    for out in tmp_path / "page.html", tmp_path / "figure.svg":
        assert main(["report", f"{tmp_path}/a", f"{tmp_path}/b", "--out", str(out)]) == 0
        assert tmp_path.name not in out.read_text()
    assert (tmp_path / "page.html").read_text().count("ppo on mine.py") >= 2


def test_the_default_name_replaces_only_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "run", 0, [])
    Path("report.html").write_text("mine " * 100)
    for _ in range(2):
        assert main(["report", "run"]) == 0
    assert sorted(file.name for file in tmp_path.glob("*.html")) == ["report-2.html", "report.html"]
    assert Path("report.html").read_text() == "mine " * 100
    assert main(["report", "run", "--against", "minutes"]) == 2


def test_a_full_report_wide_and_narrow(tmp_path, visit):
    runs = tmp_path / "runs"
    for seed in 0, 1:
        train(runs / f"seed-{seed}", seed=seed)
    train(runs / HOSTILE, replace(TINY["ppo"], gamma=0.9))
    config = runs / HOSTILE / "config.toml"
    config.write_text(config.read_text().replace('sim = "native"', f"sim = '{HOSTILE}'"))
    shutil.copy(ZOO / "mt10.safetensors", runs / "seed-0" / "policy.safetensors")
    file = report(tmp_path, runs / "seed-0", runs)

    visit(file, 360)
    page = visit(file)
    assert page.locator(".runs th[scope=row]").all_inner_texts() == ["seed-0", "seed-1", HOSTILE]
    rows = page.locator("#differences tbody tr").all_inner_texts()
    assert rows == [f"sim\tnative\t{HOSTILE}", "gamma\t0.98\t0.9"]
    assert page.locator(".plots img").count() == 4
    assert page.locator(".map").first.locator("tbody tr").count() == 2
    good, bad = page.locator(".clips").all()
    assert good.locator("img[alt^=Success]").count() == 1
    assert bad.locator("img[alt^=Failure]").count() == 1


def test_the_page_says_why_the_worst_task_fails(tmp_path, visit):
    for seed, (rate, stop) in enumerate([(0.2, "never reaches it"), (0.8, "grasps and drops it")]):
        run = written(tmp_path / str(seed), seed, [(5, 0.5)])
        own = {"tasks/push-v3_grasped": seed / 2, f"tasks/push-v3_{HOSTILE}": 3, "losses/own": seed}
        with (run / "metrics.jsonl").open("a") as file:
            file.write(json.dumps({"env_steps": 6, "seconds": 40} | own) + "\n")
        tasks = {"reach-v3": {"success_rate": 1.0, "mean_return": 1.0}}
        tasks["push-v3"] = {"success_rate": rate, "mean_return": 1.0, "failures": {stop: 1.0}}
        result = {"format_version": 5, "env_steps": 6, "seconds": 40, "score": {"tasks": tasks}}
        (run / "result.json").write_text(json.dumps(result))
    page = visit(report(tmp_path, tmp_path, "--labels", HOSTILE), 360)
    worst, best = page.locator(".why tbody tr").all_inner_texts()
    stops = "never reaches it: 80%; grasps and drops it: 20%"
    assert worst.startswith(f"push-v3\t50.0%\t{stops}\t50%") and best.startswith("reach-v3\t100.0%")
    assert "\t25%\t" in worst and worst.endswith(f"{HOSTILE} 3")
    assert "losses/own0.5" in page.locator(".metrics").text_content()
    assert (
        page.locator("#scores tbody tr")
        .inner_text()
        .startswith(f"{HOSTILE}\tpush-v3\t6\t2\t75.0% (")
    )
    assert page.locator(".profiles img").count() == 1


def test_a_long_record_keeps_its_ends_and_its_rare_lines(tmp_path):
    run = written(tmp_path / "run", 0, [(x, x / 5000) for x in range(5001)])
    lines = (run / "metrics.jsonl").read_text().splitlines()
    lines[777] = lines[777].replace("}", ', "rare": 3}')
    (run / "metrics.jsonl").write_text("\n".join(lines))
    (read,) = find_groups([str(run)])[0].runs
    steps, rates = read.curve("env_steps", curves.SUCCESS)
    assert (steps[0], rates[-1], read.last("rare")) == (0, 1.0, 3) and 150 < len(steps) < 250


def test_running_crashed_and_old_runs_show_what_there_is(tmp_path, visit):
    crashed = written(tmp_path / "crashed", 0, [(5, 0.5)])
    with (crashed / "metrics.jsonl").open("a") as file:
        file.write('7\n{"env_steps": 9, "seconds": "x"}\n{"env_st')
    (crashed / "policy.safetensors").write_bytes(b"torn")
    (written(tmp_path / "starting", 1, []) / "metrics.jsonl").unlink()
    page = visit(report(tmp_path, tmp_path / "starting"))
    assert "No run has logged" in page.inner_text("body")
    page = visit(report(tmp_path, tmp_path))
    assert page.locator(".runs tr", has_text="stopped").count() == 2
    assert page.locator(".plots img").count() == 2 and "damaged" in page.inner_text(".clips")
    page = visit(report(tmp_path, SAMPLES, "--no-clips"))
    assert page.locator(".runs tr", has_text="finished").count() == 8 + 17 + 1  # and in folders


def test_a_figure_names_what_differs_as_text(tmp_path):
    for name, gamma in ("a", '"_$x^$"'), ("b", "0.5"):
        config = shutil.copytree(SAMPLES / "run-format-1", tmp_path / "runs" / name) / "config.toml"
        text = re.sub(
            r"\ngamma = .*", lambda _, gamma=gamma: f"\ngamma = {gamma}", config.read_text()
        )
        config.write_text(re.sub(r"\nclip_range = .*", f"\nclip_range = 0.{ord(name)}", text))
    wanted = ["gamma _$x^$ (n = 1)", "gamma 0.5 (n = 1)"]
    for name, against in ("a.svg", "minutes"), ("a.PDF", "steps"):
        flags = "--out", str(tmp_path / name), "--against", against
        assert main(["report", str(tmp_path / "runs"), *flags]) == 0
    assert all(text in (tmp_path / "a.svg").read_text() for text in (*wanted, "Minutes"))
    pdf = (tmp_path / "a.PDF").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
