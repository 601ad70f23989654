"""Going on with an evaluation, its videos, and reports of several."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.cli import main

SAMPLE = Path(__file__).parents[1] / "samples" / "evaluation-format-1"
OPTIONS = {"protocol": "official", "episodes": 4, "max_steps": 60, "sim": "native"}
FILE = """
import os, numpy as np
def policy(batch):
    if batch["env"][0] == int(os.environ.get("FAIL_AT", -1)):
        raise RuntimeError("out of memory")
    return np.pad(5 * (batch["state"][:, 36:] - batch["state"][:, :3]), ((0, 0), (0, 1)))
"""


class Reach:
    """Its weights are in no file."""

    def __init__(self, gain=5.0, noise=0.0, fails=0):
        self.gain, self.noise, self.fails, self.asked = gain, noise, fails, set()
        self.rng = np.random.default_rng(fails)

    def act(self, batch):
        self.asked |= set(batch["env"].tolist())
        if len(batch["env"]) <= self.fails:
            raise RuntimeError("out of memory")
        towards = self.gain * (batch["state"][:, 36:] - batch["state"][:, :3])
        return np.pad(towards, ((0, 0), (0, 1))) + self.rng.normal(0, self.noise, 4)


def interrupted(folder, fails=1, **options):
    with pytest.raises(HandiworkError, match="out of memory") as raised:
        handiwork.evaluate(Reach(fails=fails, **options), "reach", run_dir=folder, **OPTIONS)
    return raised.value.finished


def test_it_goes_on_from_the_episodes_that_ended_before_a_function_raised(tmp_path):
    finished = interrupted(tmp_path)
    assert len(finished) == 3  # of the very batch that failed
    with (tmp_path / "episodes.jsonl").open("a") as file:
        file.write('{"task": "reach-v3", "epis')
    score = handiwork.evaluate(again := Reach(), "reach", run_dir=tmp_path, resume=True, **OPTIONS)
    assert score == handiwork.evaluate(Reach(), "reach", **OPTIONS)
    assert len(again.asked) == 2  # the one that was left, and one to compare
    assert json.loads((tmp_path / "result.json").read_text()).items() >= score.items()


@pytest.mark.parametrize(
    ("policy", "changes", "message"),
    [
        (Reach(), {"resume": False}, "pass --resume"),
        (Reach(), {"goal_seed": 7}, r"another goal_seed \(42, not 7\)"),
        (Reach(), {"protocol": "rlinf"}, r"another protocol \(official, not rlinf\)"),
        (Reach(), {"prompts": {"reach": "Go"}}, "another set of prompts"),
        (Reach(gain=4.0), {}, "acts differently"),
        ("zoo:mt50", {"same_policy": True}, "another"),
    ],
)
def test_episodes_of_anything_else_are_never_mixed_in(tmp_path, policy, changes, message):
    interrupted(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.glob("e*")}
    with pytest.raises(InputError, match=message):
        handiwork.evaluate(
            policy, "reach", run_dir=tmp_path, **OPTIONS | {"resume": True} | changes
        )
    assert before == {file: file.read_bytes() for file in tmp_path.glob("e*")}


def test_a_policy_that_samples_is_still_itself(tmp_path):
    interrupted(tmp_path, fails=3, noise=0.1)
    with pytest.raises(InputError, match="acts differently"):
        handiwork.evaluate(Reach(-5.0, 0.1), "reach", run_dir=tmp_path, resume=True, **OPTIONS)
    handiwork.evaluate(Reach(noise=0.1), "reach", run_dir=tmp_path, resume=True, **OPTIONS)


def test_ours_are_known_by_their_weights(tmp_path):
    handiwork.evaluate("zoo:mt50", "reach", run_dir=tmp_path, **OPTIONS)
    handiwork.evaluate("zoo:mt50", "reach", run_dir=tmp_path, resume=True, **OPTIONS)
    with pytest.raises(InputError, match="its weights changed"):
        options = OPTIONS | {"resume": True, "same_policy": True}
        handiwork.evaluate("zoo:mt10", "reach", run_dir=tmp_path, **options)


def test_the_command_says_how_to_go_on_and_notices_an_edit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my.py").write_text(FILE)
    line = "eval --model-path my.py:policy --episodes 4 --max-steps 60 --sim native --batch-size 2"
    line = [*line.split(), "--no-tensorboard"]
    monkeypatch.setenv("FAIL_AT", "0")
    assert main(line) == 1 and not Path("runs").exists()
    monkeypatch.setenv("FAIL_AT", "2")
    assert main(line) == 1
    line += re.search("kept: 2. To go on, use (.*)", capsys.readouterr().err)[1].split()
    Path("my.py").write_text(FILE.replace("FAIL_AT", "NEVER"))
    assert main(line) == 2 and "its file my.py changed" in capsys.readouterr().err
    assert main([*line, "--same-policy"]) == 0 and "after 2 of 4" in capsys.readouterr().err


def test_failed_episodes_are_filmed_as_they_went(tmp_path, monkeypatch):
    from handiwork.videos.renderer import Renderer

    filmed = []

    def draw(self, jobs):
        for job in jobs:
            Path(job).with_suffix(".rgb").write_bytes(bytes(20 * 3 * 256**2))

    def render(self, episodes, settings, render=Renderer.render):
        filmed.extend(episodes)
        return render(self, episodes, settings)

    monkeypatch.setattr(Renderer, "_draw", draw)
    monkeypatch.setattr(Renderer, "render", render)

    def policy(batch):
        return Reach().act(batch) * np.where(batch["env"] == 2, -1, 1)[:, None]

    handiwork.evaluate(policy, "reach", videos=tmp_path / "v", run_dir=tmp_path / "e", **OPTIONS)
    assert {file.name for file in (tmp_path / "v").iterdir()} == {
        "reach-v3-2.mp4",
        "reach-v3-3.mp4",
    }
    last = json.loads((tmp_path / "e" / "episodes.jsonl").read_text().splitlines()[-1])
    assert filmed[-1].rewards.sum() == pytest.approx(last["total_reward"])


def test_a_report_sets_evaluations_side_by_side_and_prompts_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, "scores/a")
    prompt = '=HYPERLINK("x") <script>alert(1)</script>'
    handiwork.evaluate(Reach(), "reach", prompts={"reach": prompt}, run_dir="scores/b", **OPTIONS)
    result = json.loads(Path("scores/b/result.json").read_text())
    Path("c.json").write_text(json.dumps(result | {"model": "<b>|x"}))
    for out in "r.html", "r.csv", "r.md":
        assert main(["report", "scores", "c.json", "--out", out]) == 0
    page = Path("r.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "differ in their" in page
    rows = list(csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines()))
    assert [row["task"] for row in rows] == ["reach-v3", "push-v3", "All tasks"]
    assert (rows[0]["b prompt"], rows[0]["c success_rate"]) == (f"'{prompt}", "0.75")
    assert (rows[1]["a success_rate"], rows[1]["b success_rate"]) == ("0.0", "")
    assert r"\<b\>\|x" in Path("r.md").read_text()
    Path("c.json").write_text("[]")
    assert main(["report", "c.json"]) == 2


def test_a_stored_evaluation_goes_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, "e")
    stored = json.loads(Path("e/result.json").read_text())
    Path("my.py").write_text(FILE)
    options = OPTIONS | {"episodes": 1, "run_dir": "e", "resume": True}
    assert handiwork.evaluate("my.py:policy", "reach,push", **options)["tasks"] == stored["tasks"]
