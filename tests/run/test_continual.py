"""Tasks in sequence, fine-tuning that keeps a policy's tasks, and one fixed goal."""

import json
import signal
import tomllib
from dataclasses import replace

import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.learn.distillation import Examples, distilled, fisher_information
from handiwork.run import continual, sequence
from handiwork.sim.suites import find_suite


def test_hand_worked_measures():
    successes = np.array([[1.0, np.nan], [0.5, 0.8], [0.9, 0.6]])
    assert sequence.forgetting(successes, [0, 1, 0]) == pytest.approx((0.1 + 0.2 + 0) / 3)
    assert sequence.area(np.array([50.0]), np.array([0.8]), 100, after=1) == pytest.approx(0.7)
    assert sequence.forward_transfer(0.7, 0.4) == pytest.approx(0.5)


def test_continual_world_has_its_order_and_limits(capsys):
    order = find_suite("cw20").sequence
    assert (
        order[:3] == ("hammer-v3", "push-wall-v3", "faucet-close-v3") and order[10:] == order[:10]
    )
    assert main(["train", "ppo", "--task", "CW10", "--print-config"]) == 0
    settings = tomllib.loads(capsys.readouterr().out)
    assert settings["steps"] <= 10**6 and settings["ppo"]["episode_steps"] == 200
    assert settings["sequence"] and settings["continual"] == "rehearsal"
    with pytest.raises(InputError, match="two or more"):
        toys.train("nowhere", task="push", sequence=True)


def test_rehearsal_and_ewc_forget_less_than_plain_cloning(demos_dir):
    policy = handiwork.load("zoo:mt10").for_tasks(("reach-v3", "push-v3"))
    obs = np.concatenate([episode.observations for episode in handiwork.load_demos(demos_dir)])
    old = {"reach-v3": Examples(obs, policy.act(obs, "reach"))}
    new = {"push-v3": Examples(obs, -policy.act(obs, "push"))}
    rng = np.random.default_rng(0)

    def errors(examples, stiffness=None):
        student = distilled(policy, examples, new, rng, stiffness)
        return [np.mean((student.act(obs, t) - own.actions) ** 2) for t, own in (old | new).items()]

    plain, rehearsed = errors(new), errors(old | new)
    held = errors(new, fisher_information(policy, old, rng))
    assert rehearsed[0] < plain[0] / 100 and held[0] < 0.75 * plain[0]
    assert max(plain[1], rehearsed[1]) < np.mean((2 * new["push-v3"].actions) ** 2) / 4


def test_fine_tuning_on_a_new_task_keeps_the_old_ones(tmp_path):
    old = handiwork.load("zoo:mt10").for_tasks(("drawer-close-v3",))
    config = replace(toys.TINY["ppo"], hidden_sizes=None)
    how = {"task": "reach", "model_path": old, "fixed_goal": True, "num_goals": 1, "goal_seed": 42}
    run = toys.train(tmp_path, config, **how)
    assert run.policy.tasks == handiwork.load(tmp_path).tasks == ("drawer-close-v3", "reach-v3")
    kept = handiwork.evaluate(run, "drawer-close", episodes=1, sim="native")
    assert kept["success_rate"] == 1
    again = toys.train(tmp_path, config, resume=True, **how)
    np.testing.assert_equal(again.policy.arrays(), run.policy.arrays())


@pytest.mark.parametrize("method", ["rehearsal", "ewc", "none"])
def test_a_sequence_never_returns_to_a_task_and_resumes(tmp_path, monkeypatch, method):
    monkeypatch.setattr(continual, "SEQUENCE_EPISODE_STEPS", 5)
    how = {"task": "reach,push,reach", "sequence": True, "continual": method, "num_goals": 1}
    whole = toys.train(tmp_path / "whole", **how)
    assert whole.policy.tasks == ("reach-v3", "push-v3")
    folders = sorted((tmp_path / "whole" / "sequence").iterdir())
    assert [handiwork.load(own).tasks for own in folders] == [(t,) for t in whole_order()]
    assert (np.diff(whole.metrics["env_steps"]) > 0).all()
    toys.stop_at(monkeypatch, 100, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        toys.train(tmp_path / "cut", **how)
    resumed = toys.train(tmp_path / "cut", resume=True, **how)
    np.testing.assert_equal(resumed.policy.arrays(), whole.policy.arrays())


def whole_order():
    return find_suite("reach,push,reach", sequence=True).sequence


def test_a_sequence_is_scored_and_drawn(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(continual, "SEQUENCE_EPISODE_STEPS", 5)
    monkeypatch.chdir(tmp_path)
    small = "--steps 300 --envs-per-task 2 --episode-steps 10 --rollout-steps 20 --hidden-sizes 16"
    line = f"train ppo --task reach,push --sequence --fixed-goal {small} --run-dir run"
    assert main([*line.split(), "--no-tensorboard"]) == 0
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["average_success"] == result["score"]["success_rate"]
    assert result["sequence"]["success"][0][1] is None
    assert result["sequence"]["forward_transfer"][0] == 0
    assert f"forgetting {result['forgetting']:.1%}" in capsys.readouterr().out
    assert main(["report", "run", "--no-clips", "--out", "run.html"]) == 0
    assert "Success by task and turn" in (tmp_path / "run.html").read_text()


def test_garages_flags_pick_the_goal_as_its_environments_do(capsys):
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE

    line = "train sac --env_name push-v2 --seed 7 --gpu None --print-config"
    assert main(line.split()) == 0
    settings = tomllib.loads(capsys.readouterr().out)
    assert (settings["task"], settings["sac"]["steps_per_update"]) == ("push-v3", 1)
    pool = handiwork.make("push", goal_seed=settings["goal_seed"], num_goals=settings["num_goals"])
    theirs = ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE["push-v3-goal-observable"](seed=7)
    np.testing.assert_allclose(pool.reset()[0][0], theirs.reset()[0], atol=1e-6)
    assert main([*line.split()[:6], "--gpu", "9", "--no-tensorboard"]) == 2
    assert "gpu" in capsys.readouterr().err
