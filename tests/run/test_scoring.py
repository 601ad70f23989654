"""A score says which goals, frames and physics it is of, and its interval holds the truth."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, trim_mean
from toys import metrics, train

import handiwork
from handiwork.cli import main
from handiwork.evaluation import intervals
from handiwork.run import scoring
from handiwork.sim.suites import find_suite

SAMPLES = Path(__file__).parents[1] / "samples"
VARIED = '\nvary = ["mass=1:2"]\nseed = 1\n'


@pytest.fixture
def short(monkeypatch):
    """Two brief episodes for each of a run's figures."""

    def evaluate(*arguments, **options):
        return handiwork.evaluate(*arguments, **options | {"episodes": 2, "max_steps": 4})

    monkeypatch.setattr(scoring, "evaluate", evaluate)


def test_a_run_ends_with_its_own_goals_and_unseen_ones(tmp_path, capsys, short):
    flags = "--task reach --steps 1 --envs-per-task 2 --episode-steps 10 --no-tensorboard"
    assert main(["train", "ppo", *flags.split(), "--run-dir", str(tmp_path)]) == 0
    out, result = capsys.readouterr().out, json.loads((tmp_path / "result.json").read_text())
    assert "stock simulator, goal seed 42 (training goals)" in out
    assert "native simulator, goal seed 1000003 (unseen goals)" in out
    again = scoring.evaluate(tmp_path, "reach", goal_seed=1_000_003)
    assert result["unseen"]["mean_return"] == pytest.approx(again["mean_return"])
    assert result["score"]["mean_return"] != pytest.approx(again["mean_return"])


def test_a_varied_run_is_judged_under_its_variation(tmp_path, short):
    vary = ("action_delay=2:6",)
    run = train(tmp_path, task="reach", vary=vary, score=True, eval_every=300, eval_episodes=1)
    for figure, varied in (run.score, vary), (run.usual_physics, ()):
        wanted = scoring.evaluate(run.policy, "reach", vary=varied)["mean_return"]
        assert figure["mean_return"] == wanted
    assert run.score["mean_return"] != run.usual_physics["mean_return"]
    assert run.score["vary"] == run.unseen["vary"] == list(vary)
    during = handiwork.evaluate(run.policy, "reach", vary=vary, episodes=1, sim="native")
    assert metrics(tmp_path)[-1]["charts/mean_evaluation_return"] == during["mean_return"]


def test_a_released_varied_run_is_scored_again_and_keeps_its_figure(tmp_path, short):
    study = shutil.copytree(SAMPLES / "sweep-format-3", tmp_path / "study")
    (config,) = study.glob("*/config.toml")
    config.write_text(config.read_text().replace("vary = []", "").replace("\nseed = 1\n", VARIED))
    old = json.loads(config.with_name("result.json").read_text())
    flags = ["--config", str(study / "sweep.toml"), "--run-dir", str(study), "--vary", "mass=1:2"]
    assert main(["sweep", "ppo", *flags]) == 0
    (file,) = study.glob("*/result.json")
    new = json.loads(file.read_text())
    assert new["score"]["vary"] == ["mass=1:2"] and new["usual_physics"] == old["score"]


def test_a_camera_policy_is_scored_on_stock_frames(capsys):
    def score(**options):
        return handiwork.evaluate("zoo:mt10-camera", "push", max_steps=1, sim="native", **options)

    usual, fast = score(), score(frames="fast", episodes=10)
    assert (usual["frames"], usual["episodes"]) == ("stock", 10)
    assert usual["mean_return"] != fast["mean_return"]
    assert main(["eval", "--model-path", "expert", "--frames", "stock"]) == 2
    assert "frames is for a camera policy" in capsys.readouterr().err


def test_where_success_ends_episodes_the_table_has_the_steps_to_it(capsys):
    flags = "--task reach --model-path expert --episodes 3 --sim native --no-tensorboard"
    assert main(["eval", *flags.split()]) == 0
    out = capsys.readouterr().out
    played = handiwork.AgentEvaluator("reach", None, 3, use_tensorboard=False, model_path="expert")
    steps = played.run_evaluation()["avg_length"]
    assert "Steps to success" in out and f"{steps:.1f}" in out and "return" not in out
    assert handiwork.evaluate("random", "push", episodes=1, max_steps=2)["steps_to_success"] is None
    assert "steps_to_success" not in handiwork.evaluate("random", "Line-v0", episodes=1)


def test_a_sweep_of_evaluations_goes_to_the_log_dir_and_shows_no_folder(tmp_path, capsys):
    model = shutil.copy(SAMPLES / "run-format-3-ppo" / "policy.safetensors", tmp_path)
    flags = f"eval --model-path {model} --task push --episodes 1 --max-steps 2 --sim native"
    flags += f" --sweep mass=1,2 --log-dir {tmp_path}/log --plot {tmp_path}/plot.svg"
    assert main(flags.split()) == 0
    assert sorted(file.parent.name for file in tmp_path.glob("log/*/*")) == ["mass=1", "mass=2"]
    assert tmp_path.name not in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize("goals", [2, 10, 50])
def test_the_interval_over_goals_covers_every_rate(goals):
    wins = np.arange(goals + 1)
    low, high = np.array([intervals.binomial_interval(k / goals, goals) for k in wins]).T
    rates = np.linspace(0, 1, 1001)[:, None]
    covered = (binom.pmf(wins, goals, rates) * ((low <= rates) & (rates <= high))).sum(axis=1)
    assert covered.min() >= 0.95


# Scores of shape (runs, tasks). A seed's luck is shared by all its tasks.
WORLDS = {
    "alike": lambda rng, n: rng.normal(0.5, 0.1, (n, 1)) + rng.normal(0, 0.03, (n, 4)),
    "skewed": lambda rng, n: rng.binomial(50, rng.beta(4, 0.5, (n, 1)), (n, 4)) / 50,
    "some fail": lambda rng, n: (rng.random((n, 1)) < 0.7) * rng.uniform(0.9, 1, (n, 4)),
    "returns": lambda rng, n: rng.normal(2000, 500, (n, 1)),
}


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
@pytest.mark.parametrize("world", WORLDS)
def test_intervals_over_seeds_cover_the_truth(world, seeds, monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 400)
    rng, rates = np.random.default_rng(seeds), world != "returns"
    everyone = WORLDS[world](rng, 100_000).ravel()
    studies = [WORLDS[world](rng, seeds) for _ in range(300 if rates else 1000)]
    for trim in 0.0, 0.25:
        truth = trim_mean(everyone, trim)
        found = np.array([intervals.over_seeds([study], trim, rates) for study in studies])
        assert np.mean((found[:, 1] <= truth) & (truth <= found[:, 2])) >= 0.93
    low, high = intervals.band(np.array(studies).mean(axis=2).T, rates)
    assert np.mean((low <= everyone.mean()) & (everyone.mean() <= high)) >= 0.93


def test_training_curves_show_the_steps_to_success_where_it_ends_episodes(tmp_path):
    config = handiwork.PPOConfig(envs_per_task=4, reward="success", rollout_steps=70)
    train(tmp_path / "cut", config, task="reach", steps=1, model_path="zoo:mt10")
    (line,) = metrics(tmp_path / "cut")
    assert line["charts/mean_steps_to_success"] == line["charts/mean_episodic_length"] < 70
    assert main(["report", str(tmp_path), "--no-clips", "--out", str(tmp_path / "a.html")]) == 0
    page = (tmp_path / "a.html").read_text()
    assert "Steps to success against steps" in page and "Return against" not in page


def test_defaults_outside_meta_world_and_the_stated_limit():
    for kind, usual in (handiwork.PPOConfig, 0.98), (handiwork.SACConfig, 0.97):
        assert kind().resolved(find_suite("Hopper-v5")).gamma == 0.99
        assert kind().resolved(find_suite("push")).gamma == usual
    handiwork.PPOConfig(envs_per_task=200_000, rollout_steps=3).resolved(find_suite("push"))
