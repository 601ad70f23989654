import json
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from toys import TINY, metrics, outcome, train

import handiwork
from handiwork import HandiworkError, InputError, PPOConfig
from handiwork.run.folder import RunFolder
from handiwork.run.loop import Budget

SAMPLE = Path(__file__).parent.parent / "samples" / "run-format-1"


@pytest.mark.parametrize("algorithm", TINY)
def test_a_seed_gives_one_run_on_any_number_of_threads(tmp_path, algorithm):
    def run(name, **settings):
        return outcome(train(tmp_path / name, TINY[algorithm], **settings).run_dir)

    assert run("a", seed=0, threads=1) == run("b", seed=0, threads=3) != run("c", seed=1)


@pytest.mark.parametrize("algorithm", TINY)
def test_evaluating_and_saving_change_nothing_in_training(tmp_path, algorithm):
    plain = train(tmp_path / "plain", TINY[algorithm])
    often = {"eval_every": 1, "eval_episodes": 1, "checkpoint_every": 1}
    watched = train(tmp_path / "watched", TINY[algorithm], **often)
    (weights, lines), (watched_weights, watched_lines) = map(
        outcome, (plain.run_dir, watched.run_dir)
    )
    assert weights == watched_weights
    for line, watched_line in zip(lines, watched_lines, strict=True):
        assert line.items() < watched_line.items()
        assert "charts/mean_evaluation_success_rate" in watched_line


@pytest.mark.parametrize(("source", "algorithm"), [("ppo", "sac"), ("sac", "ppo"), ("sac", "sac")])
def test_a_run_starts_from_a_policy_even_with_more_tasks(tmp_path, source, algorithm):
    first = train(tmp_path / "first", replace(TINY[source], learning_rate=0.02), seed=1)
    frozen = replace(TINY[algorithm], learning_rate=1e-12, hidden_sizes=None)
    tasks = "door-open,push,reach"
    second = train(tmp_path / "second", frozen, task=tasks, model_path=first.run_dir)
    obs = np.random.default_rng(0).uniform(0, 0.5, (2, 39))
    theirs = first.policy.mean(obs, np.array([0, 1]))
    assert np.abs(theirs).max() > 0.1
    np.testing.assert_allclose(second.policy.mean(obs, np.array([2, 1])), theirs, atol=1e-5)

    wider = replace(frozen, hidden_sizes=(32,))
    with pytest.raises(InputError, match=r"hidden_sizes \(16,\), and this run \(32,\)"):
        train(tmp_path / "third", wider, model_path=first.run_dir)
    with pytest.raises(InputError, match="no network to start from"):
        train(tmp_path / "third", model_path="expert")
    assert not (tmp_path / "third").exists()


def test_the_folder_holds_the_run_and_every_field_of_the_stored_sample(tmp_path):
    run = train(tmp_path / "new" / "run", replace(TINY["ppo"], target_kl=None), seed=3)
    assert {p.name for p in run.run_dir.iterdir()} >= {p.name for p in SAMPLE.iterdir()}
    config, old_config = (
        tomllib.loads((d / "config.toml").read_text()) for d in (run.run_dir, SAMPLE)
    )
    assert (config["task"], config["seed"], config["steps"]) == ("reach-v3,push-v3", 3, 300)
    assert (config["ppo"]["hidden_sizes"], config["ppo"]["target_kl"]) == ([16], "None")
    assert config.keys() >= old_config.keys()
    PPOConfig(**old_config["ppo"])

    result, old_result = (
        json.loads((d / "result.json").read_text()) for d in (run.run_dir, SAMPLE)
    )
    assert result.keys() >= old_result.keys()
    lines = metrics(run.run_dir)
    assert [line["env_steps"] for line in lines] == [120, 200, 280, 360]
    assert result["env_steps"] == run.env_steps == 360
    assert lines[-1].keys() >= metrics(SAMPLE)[-1].keys() - {"charts/drawer-close-v3_success_rate"}
    obs = np.full(39, 0.2)
    np.testing.assert_array_equal(
        handiwork.load(run.run_dir).act(obs, "push"), run.policy.act(obs, "push")
    )


def test_training_on_the_stock_simulator_and_with_a_hidden_goal(tmp_path):
    run = train(tmp_path / "v1", task="ML1:reach", sim="stock", reward_version="v1")
    assert handiwork.load(run.run_dir).hides_goal
    other = train(tmp_path / "v2", task="ML1:reach")
    v1, v2 = (metrics(r.run_dir)[0]["charts/mean_episodic_return"] for r in (run, other))
    assert v1 != pytest.approx(v2, rel=0.1)


def test_the_budget_follows_the_nearer_limit(monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 130.0)
    assert Budget(1000, None, 100.0).spent(100) == 0.1
    assert Budget(None, 2.0, 100.0).spent(100) == 0.25
    assert Budget(1000, 2.0, 100.0).spent(500) == 0.5
    assert Budget(1000, 0.1, 100.0).spent(0) == 1.0


def test_a_run_out_of_time_still_learns_once(tmp_path):
    assert len(metrics(train(tmp_path, steps=None, minutes=1e-6).run_dir)) == 1


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="in use"):
        train(tmp_path)
    with pytest.raises(InputError, match="cannot use"):
        train(tmp_path / "notes.txt")
    assert [p.read_text() for p in tmp_path.iterdir()] == ["mine"]


def test_two_runs_cannot_write_one_folder(tmp_path):
    before = outcome(train(tmp_path).run_dir)
    with pytest.raises(InputError, match="holds a finished run; pass --resume"):
        train(tmp_path)
    with RunFolder(tmp_path, resume=True).claim(), pytest.raises(InputError, match="still going"):
        train(tmp_path, resume=True, steps=1000)
    assert outcome(tmp_path) == before


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 0},
        {"minutes": -1},
        {"seed": -1},
        {"threads": 0},
        {"task": "pus"},
        {"device": "gpu:99"},
        {"keep_last": 0},
        {"resume": "yes"},
        {"stepz": 5},
    ],
)
def test_bad_settings_leave_no_folder(tmp_path, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_non_finite_loss_stops_the_run(tmp_path):
    with pytest.raises(HandiworkError, match=r"diverged at step .* non-finite"):
        train(tmp_path, replace(TINY["ppo"], learning_rate=1e30))
    assert not (tmp_path / "result.json").exists()
