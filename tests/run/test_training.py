import json
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import HandiworkError, InputError, PPOConfig
from handiwork.algos.ppo.learner import PPO
from handiwork.run.folder import RunFolder
from handiwork.run.loop import Budget

TINY = PPOConfig(envs_per_task=2, episode_steps=10, rollout_steps=20, hidden_sizes=(16,))
SAMPLE = Path(__file__).parent.parent / "samples" / "run-format-1"


def train(run_dir, config=TINY, **settings):
    defaults = {"task": "reach,push", "steps": 300, "num_goals": 5, "score": False}
    return handiwork.train(config, run_dir=run_dir, **defaults | settings)


def metrics(run_dir):
    return [json.loads(line) for line in (run_dir / "metrics.jsonl").read_text().splitlines()]


def test_a_seed_gives_one_run_on_any_number_of_threads(tmp_path):
    def weights(name, **settings):
        return (train(tmp_path / name, **settings).run_dir / "policy.safetensors").read_bytes()

    assert (
        weights("a", seed=0, threads=1) == weights("b", seed=0, threads=3) != weights("c", seed=1)
    )


def test_the_folder_holds_the_run_and_every_field_of_the_stored_sample(tmp_path):
    run = train(tmp_path / "new" / "run", replace(TINY, target_kl=None), seed=3)
    assert {p.name for p in run.run_dir.iterdir()} == {p.name for p in SAMPLE.iterdir()}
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

    first, second = RunFolder(tmp_path / "race"), RunFolder(tmp_path / "race")
    first.claim({"seed": 1})
    with pytest.raises(InputError, match="in use"):
        second.claim({"seed": 2})


@pytest.mark.parametrize(
    "settings", [{"steps": 0}, {"minutes": -1}, {"seed": -1}, {"threads": 0}, {"task": "pus"}]
)
def test_bad_settings_leave_no_folder(tmp_path, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        train(tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_non_finite_loss_stops_the_run(tmp_path):
    with pytest.raises(HandiworkError, match=r"diverged at step .* non-finite"):
        train(tmp_path, replace(TINY, learning_rate=1e30))
    assert not (tmp_path / "result.json").exists()


def test_an_interrupted_run_keeps_its_policy(tmp_path, monkeypatch):
    iterate = PPO.iterate

    def interrupt_half_way(self, done):
        if done > 0.5:
            raise KeyboardInterrupt
        return iterate(self, done)

    monkeypatch.setattr(PPO, "iterate", interrupt_half_way)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert handiwork.load(tmp_path).tasks == ("reach-v3", "push-v3")
