"""Which physics a run trains on, and ending a run once it is good enough."""

import json
import shutil
import signal
import tomllib
from pathlib import Path

import pytest
from toys import TINY, metrics, outcome, stop_at, train

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.sim.metaworld.native_pool import NativePool

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def stepped(monkeypatch):
    """The physics of each step that any pool takes."""
    seen, simulate = [], NativePool._simulate

    def noting(pool, actions):
        seen.append(pool.settings.physics)
        return simulate(pool, actions)

    monkeypatch.setattr(NativePool, "_simulate", noting)
    return seen


def recorded(run_dir):
    config = tomllib.loads((run_dir / "config.toml").read_text())
    assert json.loads((run_dir / "result.json").read_text())["physics"] == config["physics"]
    return config["physics"]


@pytest.mark.parametrize("algorithm", TINY)
def test_a_run_is_fast_then_exact_and_resumes_alike_on_either_side(
    tmp_path, monkeypatch, stepped, algorithm
):
    settings = {"steps": 800, "exact_fraction": 0.5, "resume": True}
    train(tmp_path / "whole", TINY[algorithm], **settings)
    assert recorded(tmp_path / "whole") == "fast"
    assert stepped == sorted(stepped, reverse=True)
    assert 0.4 < stepped.count("exact") / len(stepped) <= 0.5
    for steps in 200, 380, 600:
        stop_at(monkeypatch, steps, signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            train(tmp_path / "parts", TINY[algorithm], **settings)
        settings.pop("exact_fraction", None)  # the folder has it now
    train(tmp_path / "parts", TINY[algorithm], **settings)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")


def test_a_run_keeps_the_physics_that_it_began_with(tmp_path, stepped):
    train(tmp_path, steps=200, physics="exact")
    train(tmp_path, steps=400, resume=True)
    assert set(stepped) == {"exact"} and recorded(tmp_path) == "exact"
    with pytest.raises(InputError, match="physics is exact there and fast here"):
        train(tmp_path, steps=600, resume=True, physics="fast")


@pytest.mark.parametrize(("version", "physics"), [(3, "exact"), (4, "exact"), (5, "fast")])
def test_a_stored_run_resumes_on_its_own_physics(tmp_path, stepped, version, physics):
    run_dir = shutil.copytree(SAMPLES / f"run-format-{version}-ppo", tmp_path / "run")
    steps = 3 * metrics(run_dir)[-1]["env_steps"]
    flags = f"--run-dir {run_dir} --resume --steps {steps} --no-tensorboard --no-score"
    assert main(["train", "ppo", *flags.split()]) == 0
    assert max(stepped) == physics == recorded(run_dir)


def test_elsewhere_the_physics_is_exact(tmp_path, capsys):
    stack = Path(__file__).parents[2] / "examples" / "stack.py"
    for flags in "--task Pendulum-v1", "--task push --sim stock", f"--task {stack}":
        assert main(["train", "ppo", *flags.split(), "--print-config"]) == 0
        assert tomllib.loads(capsys.readouterr().out)["physics"] == "exact"
        assert main(["train", "ppo", *flags.split(), "--physics", "fast"]) == 2
        assert "physics must be exact here" in capsys.readouterr().err


def test_until_is_confirmed_on_exact_physics_and_ends_the_run(tmp_path, monkeypatch):
    asked, rates = [], iter([0.5, 1.0, 0.8, 1.0, 0.96])  # the first pass is luck

    def evaluate(policy, task, episodes, **options):
        asked.append(episodes)
        score = handiwork.evaluate(policy, task, episodes=1, **options | {"max_steps": 2})
        assert score["sim"] == "native"
        return score | {"success_rate": next(rates, 0.0)}

    monkeypatch.setattr("handiwork.run.training.evaluate", evaluate)
    settings = {"steps": 2000, "eval_every": 200, "resume": True}
    run = train(tmp_path, until=0.9, **settings)
    assert asked == [10, 10, 50, 10, 50] and 600 <= run.env_steps < 700
    assert train(tmp_path, until=0.9, **settings).env_steps == run.env_steps
    assert train(tmp_path, until=0.99, **settings).env_steps >= 2000


def test_until_needs_a_success_rate(tmp_path):
    with pytest.raises(InputError, match="until needs a success rate, and Pendulum-v1 reports no"):
        train(tmp_path / "run", handiwork.PPOConfig(envs_per_task=2), task="Pendulum-v1", until=0.5)
    assert not (tmp_path / "run").exists()


def test_the_recipe_learns_to_grasp_and_stops_when_it_has(tmp_path):
    settings = {"run_dir": tmp_path, "seed": 0, "until": 0.8, "score": False, "threads": 1}
    run = handiwork.train(handiwork.PPOConfig(), "pick-place", progress=False, **settings)
    assert run.env_steps < 290_000
    assert metrics(tmp_path)[-1]["charts/mean_evaluation_success_rate"] >= 0.8
    assert handiwork.evaluate(run.policy, "pick-place", episodes=10)["success_rate"] >= 0.6
