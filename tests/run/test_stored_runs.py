"""A run of each algorithm and two sweeps, as the first release stored them."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import metrics

import handiwork
from handiwork import upgrades
from handiwork.cli import main
from handiwork.evaluation.recording import Recorder
from handiwork.evaluation.trials import Trial
from handiwork.run.config_files import read_stored
from handiwork.run.trees import load_tree
from handiwork.sim.variation import DELAY, KEY, MASS, NEUTRAL

SAMPLES = Path(__file__).parents[1] / "samples" / "released-runs"
ACTIONS = json.loads((SAMPLES / "actions.json").read_text())


def first_actions(run_dir):
    task = json.loads((run_dir / "result.json").read_text())["task"]
    if run_dir.name == "camera":  # the rasteriser may change, and what a frame means may not
        return handiwork.load(run_dir).act(dict(np.load(SAMPLES / "camera-frame.npz")), task)
    trial = Trial.checked(task, episodes=1, max_steps=6, curve=False)
    episode = Recorder(handiwork.load(run_dir), trial).one(trial.suite.tasks[-1], 0)
    # A master acts through its scene's scripts, so only the arm shows what it chose.
    return episode.actions if episode.actions.any() else episode.observations[-1]


def state_at(run_dir, steps):
    tree, version = load_tree(run_dir / "checkpoints" / str(steps), "checkpoint")
    return tree["state"], version


def keys(tree):
    """Less those that only number things, of which a longer run may have more."""
    if not isinstance(tree, dict):
        return set()
    named = {re.sub(r"\d+", "#", key): child for key, child in tree.items()}
    return {f"{key}/{rest}" for key, child in named.items() for rest in keys(child) or [""]}


@pytest.fixture
def copied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES / "demos", "demos")
    return lambda name: shutil.copytree(SAMPLES / name, tmp_path / name)


@pytest.mark.parametrize("name", ACTIONS)
def test_it_opens_acts_alike_and_resumes(name, copied):
    run_dir = copied(name)
    np.testing.assert_allclose(first_actions(run_dir), ACTIONS[name], atol=1e-5)
    stored, before = metrics(run_dir), handiwork.load(run_dir).arrays()
    steps = stored[-1]["env_steps"]
    flags = f"--run-dir {name} --resume --steps {2 * steps} --no-tensorboard --threads 1"
    assert main(["train", name, *flags.split()]) == 0
    lines, after = metrics(run_dir), handiwork.load(run_dir).arrays()
    assert lines[: len(stored)] == stored and lines[len(stored)]["env_steps"] > steps
    moved = np.concatenate([np.ravel(after[key] - before[key]) for key in before])
    assert 0 < np.abs(moved).mean() < 0.1  # it learned on, from the stored weights

    # The keys of a checkpoint are its format: today's are the released ones, as upgraded.
    settings = read_stored(run_dir / "config.toml")
    old = upgrades.checkpoint(*state_at(SAMPLES / name, steps), settings)["learner"]
    assert keys(state_at(run_dir, lines[-1]["env_steps"])[0]["learner"]) == keys(old)


def test_a_varied_run_keeps_the_physics_of_its_archived_states(tmp_path):
    run_dir = shutil.copytree(SAMPLES.parent / "run-format-3-varied", tmp_path / "run")
    state = upgrades.checkpoint(*state_at(run_dir, 220), read_stored(run_dir / "config.toml"))
    drawn = state["learner"]["archive"]["kept"][:, :-32][:, -len(NEUTRAL) :]  # before 8 actions
    assert ((drawn[:, MASS] >= 0.5) & (drawn[:, MASS] <= 2)).all() and drawn[:, DELAY].any()
    assert (np.delete(drawn - NEUTRAL, [MASS, DELAY, KEY], axis=1) == 0).all()
    flags = "--resume --steps 400 --no-tensorboard --threads 1"
    assert main(["train", "ppo", "--run-dir", str(run_dir), *flags.split()]) == 0
    assert metrics(run_dir)[-1]["env_steps"] >= 400


@pytest.mark.parametrize("algorithm", ["ppo", "bc"])
def test_a_sweep_retrains_nothing(algorithm, copied, capsys):
    study = copied(f"sweep-{algorithm}")
    runs = {file: file.read_bytes() for file in study.glob("*/*")}
    flags = ["--config", str(study / "sweep.toml"), "--run-dir", str(study)]
    assert main(["sweep", algorithm, *flags]) == 0
    assert "to do" not in capsys.readouterr().err
    assert {file: file.read_bytes() for file in study.glob("*/*")} == runs
    assert all(file.parent.name in (study / "results.csv").read_text() for file in runs)
