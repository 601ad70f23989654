"""An algorithm from outside the package."""

import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import toys

import handiwork
from handiwork import registry
from handiwork.cli import main

QUIET = ["--no-tensorboard", "--no-score"]


@pytest.fixture
def search(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    yield __import__("search")
    del sys.modules["search"]
    registry.algorithms.pop("search", None)


def test_it_learns_from_the_command_line_and_is_reported_without_its_code(search, tmp_path):
    flags = "train search:SearchConfig --task drawer-close --spread 0.2 --steps 2e4 --run-dir"
    assert main([*flags.split(), str(tmp_path), *QUIET]) == 0
    score = handiwork.evaluate(tmp_path, "drawer-close", episodes=5, sim="native")
    assert score["success_rate"] >= 0.8
    del registry.algorithms["search"]
    assert main(["report", str(tmp_path), "--no-clips", "--out", str(tmp_path / "a.html")]) == 0
    assert "<td>0.2</td>" in (tmp_path / "a.html").read_text()


def test_it_resumes_exactly(search, tmp_path, monkeypatch):
    config = search.SearchConfig(envs_per_task=2, episode_steps=10)
    toys.train(tmp_path / "whole", config)
    toys.stop_at(monkeypatch, 100, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        toys.train(tmp_path / "cut", config)
    toys.train(tmp_path / "cut", config, resume=True)
    assert toys.outcome(tmp_path / "cut") == toys.outcome(tmp_path / "whole")


@pytest.mark.parametrize("name", ["ppo", "My Search"])
def test_its_name_must_be_its_own(search, name, tmp_path):
    config = dataclass(frozen=True)(type("Other", (search.SearchConfig,), {"name": name}))
    with pytest.raises(handiwork.InputError, match="Other needs a name of its own"):
        toys.train(tmp_path, config())


@pytest.mark.parametrize(
    ("text", "message"),
    [("nowhere:Config", "cannot import nowhere"), ("search:Search", "is no subclass of")],
)
def test_a_wrong_class_is_named(search, text, message, capsys):
    assert main(["train", text, "--task", "reach"]) == 2 and message in capsys.readouterr().err
