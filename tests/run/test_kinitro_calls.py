"""`RLAgent`, `AgentEvaluator` and the ``eval`` flags."""

import json

import numpy as np
import pytest
from toys import TINY, train

import handiwork
from handiwork import AgentEvaluator, InputError, RLAgent
from handiwork.cli import main

OBS = np.full(39, 0.2)


def test_an_agent_takes_its_task_from_an_argument_or_a_one_hot(tmp_path):
    policy = train(tmp_path, TINY["sac"]).policy
    reach, push = policy.act([OBS, OBS], ["reach", "push"])
    assert (reach != push).any()
    np.testing.assert_allclose(RLAgent(model_path=tmp_path, task="push").act(OBS), push, atol=1e-7)
    agent = RLAgent(model_path=tmp_path)
    np.testing.assert_array_equal(agent.act([[*OBS, 1, 0], [*OBS, 0, 1]]), [reach, push])
    bad = {"which task": OBS, "not a one-hot": [*OBS, 1, 1], "NaN": [*OBS * np.nan, 1, 0]}
    for message, obs in bad.items():
        with pytest.raises(InputError, match=message):
            agent.act(obs)
    with pytest.raises(InputError, match="no model at"):
        RLAgent(model_path=tmp_path / "missing")

    agent = RLAgent(None, None, 0, tmp_path, "push")
    first, second = (agent.act(OBS, deterministic=False) for _ in range(2))
    agent.reset(seed=0)
    assert (agent.act(OBS, deterministic=False) == first).all() and (first != second).any()


def test_the_evaluator_plays_each_goal_once(tmp_path):
    result = AgentEvaluator("reach", None, 3, 200, 0, True, tmp_path, "expert").run_evaluation()
    score = handiwork.evaluate("expert", "reach", episodes=3, goal_seed=0)
    rewards, lengths = result["episode_rewards"], result["episode_lengths"]
    assert len(set(rewards)) == 3 and list(tmp_path.glob("events.out.tfevents.*"))
    assert result == {
        "task": "reach-v3",
        "episodes": 3,
        "avg_reward": pytest.approx(score["mean_return"]),
        "std_reward": np.std(rewards),
        "avg_length": np.mean(lengths),
        "std_length": np.std(lengths),
        "success_rate": 1.0,
        "episode_rewards": rewards,
        "episode_lengths": lengths,
    }


def test_steps_caps_an_episode_and_a_v2_name_is_noted(capsys):
    flags = "--episodes 2 --steps 3 --seed 0 --render-mode rgb_array --json --no-tensorboard"
    assert main(["eval", "--task", "reach-wall-v2-goal-observable", *flags.split()]) == 0
    out, err = capsys.readouterr()
    score = json.loads(out)
    assert (score["suite"], score["goal_seed"], score["success_rate"]) == ("reach-wall-v3", 0, 0.0)
    assert score["mean_return"] <= 30 and "running reach-wall-v3" in err
    assert main(["eval", "--list-tasks", "--log-level", "WARNING"]) == 0
    assert capsys.readouterr().out.count("-v3") == 50
