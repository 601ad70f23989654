import json
from pathlib import Path

import numpy as np
import pytest

import handiwork
from handiwork import InputError
from handiwork.cli import main
from handiwork.policy.loading import ZOO
from handiwork.sim.suites import SUITES

RESULTS = Path(__file__).parents[2] / "benchmarks" / "results"


@pytest.mark.parametrize(
    ("name", "taught"), [("mt10", False), ("mt50", True), ("mt50-scratch", False)]
)
def test_a_zoo_policy_is_as_good_as_its_card_says(name, taught):
    policy = handiwork.load(f" Zoo:{name.upper()}")
    assert (policy.tasks, policy.taught) == (SUITES[name[:4].upper()], taught)
    assert policy.card["commands"][0].startswith("handiwork train")
    assert policy.card["scores"] == json.loads((RESULTS / f"zoo-{name}.json").read_text())["scores"]
    assert all(tuple(score["tasks"]) == policy.tasks for score in policy.card["scores"])
    played = handiwork.evaluate(policy, list(policy.tasks), episodes=2, num_goals=2, sim="native")
    assert played["success_rate"] >= policy.card["scores"][0]["success_rate"] - 0.055


def test_the_camera_policy_solves_a_task_of_each_tier_under_lerobot():
    policy, tasks = handiwork.load("zoo:mt50-camera"), "door-open,hammer,push,stick-push"
    record = json.loads((RESULTS / "zoo-mt50-camera.json").read_text())
    assert policy.taught and policy.card["scores"] == record["scores"]
    played = handiwork.evaluate(policy, tasks, protocol="lerobot", episodes=2, frames="fast")
    assert played["success_rate"] >= 7 / 8


@pytest.mark.parametrize(
    ("name", "error"), [("hopper", 0.03), ("walker2d", 0.03), ("ant", 0.12), ("humanoid", 0.03)]
)
def test_a_locomotion_expert_earns_what_its_card_says(name, error):
    policy, task = handiwork.load(f"zoo:{name}"), f"{name.capitalize()}-v5"
    assert policy.card["scores"] == json.loads((RESULTS / f"zoo-{name}.json").read_text())["scores"]
    played = handiwork.evaluate(policy, task, episodes=2, threads=1)
    # Ant's mean includes a few falls, so its other episodes lie above it.
    assert played["mean_return"] == pytest.approx(policy.card["scores"][0]["mean_return"], error)


@pytest.mark.parametrize("name", ["bowl", "pour", "salad", "bowl-hrlbc"])
def test_a_master_solves_its_scene_as_its_card_says(name):
    policy, record = (
        handiwork.load(f"zoo:{name}"),
        json.loads((RESULTS / "skills.json").read_text()),
    )
    assert policy.card["scores"][0] in [run["stages"][-1]["score"] for run in record["runs"]]
    played = handiwork.evaluate(policy, policy.task, episodes=4, goal_seed=2024, max_steps=600)
    assert played["success_rate"] >= 0.75 and policy.taught


def test_the_meta_learner_finds_hidden_goals():
    policy, runs = (
        handiwork.load("zoo:ml10"),
        json.loads((RESULTS / "meta.json").read_text())["runs"],
    )
    assert policy.card["scores"][1] in [run["held_out"] for run in runs] and not policy.taught
    how = {"episodes": 4, "sim": "native", "split": "test", "curve": False}
    assert handiwork.evaluate(policy, "ML1:pick-place", **how)["success_rate"] >= 0.75


def test_the_zoo_is_small():
    sizes = {file.stem: file.stat().st_size for file in ZOO.iterdir()}
    assert sizes.pop("mt50-camera") <= 20_000_000  # which has a budget of its own
    assert sum(sizes.values()) <= 10_000_000


def test_with_no_model_the_zoo_acts_and_says_so(capsys, caplog):
    obs = np.full(39, 0.2)
    action = handiwork.RLAgent(task="soccer").act(obs)
    np.testing.assert_array_equal(action, handiwork.load("zoo:mt50").act(obs, "soccer"))
    assert "using zoo:mt50" in caplog.text
    assert main(["eval", "--episodes", "1", "--json", "--no-tensorboard"]) == 0
    out, err = capsys.readouterr()
    assert "using zoo:mt50" in err
    assert (
        json.loads(out).items()
        >= {"model": "zoo:mt50", "taught": True, "suite": "reach-v3"}.items()
    )


@pytest.mark.parametrize("name", ["zoo:", "zoo:mt25", "zoo:../zoo/mt10"])
def test_an_unknown_name_lists_the_real_ones(name):
    with pytest.raises(InputError, match="hopper, humanoid, ml10, mt10, mt10-camera, mt50"):
        handiwork.load(name)


def test_an_action_does_not_depend_on_its_batch():
    policy, obs = handiwork.load("zoo:mt50"), np.random.default_rng(0).uniform(0, 0.6, (50, 39))
    alone = [policy.act(one, task) for one, task in zip(obs, policy.tasks, strict=True)]
    np.testing.assert_array_equal(policy.act(obs, policy.tasks), alone)


def test_stock_scoring_in_processes_equals_native_scoring(monkeypatch):
    monkeypatch.setattr("handiwork.evaluation.protocol.usable_cores", lambda: 2)
    monkeypatch.setattr("handiwork.evaluation.protocol._EPISODES_PER_PROCESS", 1)
    stock, native = (
        handiwork.evaluate("zoo:mt50", "soccer,reach,hammer", episodes=5, max_steps=70, sim=sim)
        for sim in ("stock", "native")
    )
    for task, score in stock["tasks"].items():
        returns = {key: pytest.approx(score[key]) for key in ("mean_return", "std_return")}
        assert native["tasks"][task] == score | returns
