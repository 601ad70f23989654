"""Where episodes stop, for policies that are built to stop there."""

import json

import numpy as np
import pytest
import toys

import handiwork
from handiwork.cli import main


def picker(lift=0.0, let_go_at=None, grasp=True):
    """Takes the puck up by ``lift``, straight above where it lay."""
    steps = {}

    def policy(batch):
        step = steps["now"] = 0 if batch["first"][0] else steps["now"] + 1
        hand, puck = batch["state"][:, :3], batch["state"][:, 4:7]
        wanted = puck + np.array([-0.005, 0, 0.08 if step < 25 or not grasp else 0.0])
        if step >= 60 and grasp:
            wanted = hand * [1, 1, 0] + [0, 0, 0.05 + lift]
        closed = grasp and 45 <= step < (let_go_at or 500)
        return np.column_stack([10 * (wanted - hand), np.full(len(hand), 1.0 if closed else -1.0)])

    return policy


def away(batch):
    return np.tile([0.0, 0.0, 1.0, 0.0], (len(batch["state"]), 1))


@pytest.mark.parametrize(
    ("policy", "stop"),
    [
        (away, "never reaches it"),
        (picker(grasp=False), "reaches it but never moves it"),
        (picker(0.15), "holds it but not at the goal"),
        (picker(0.15, let_go_at=90), "grasps and drops it"),
    ],
)
def test_a_failure_is_named_by_where_it_stops(policy, stop):
    how = {"episodes": 2, "max_steps": 130}
    score = handiwork.evaluate(policy, "pick-place", sim="native", **how)
    assert score["failures"] == score["tasks"]["pick-place-v3"]["failures"] == {stop: 1.0}


def test_every_episode_is_given_with_its_goal_alike_on_both_simulators():
    how = {"episodes": 3, "num_goals": 2, "max_steps": 20, "vary": {"observation_noise": 0.05}}
    native, stock = (
        handiwork.evaluate(away, "push,reach", sim=sim, **how)["per_episode"]
        for sim in ("native", "stock")
    )
    pool = handiwork.make("push", 3, num_goals=2)
    start = pool.reset(options={"goals": [0, 1, 0]})[0]
    assert [(own["episode"], own["goal"], own["length"]) for own in native[:3]] == [
        (0, 0, 20),
        (1, 1, 20),
        (2, 0, 20),
    ]
    np.testing.assert_allclose(
        [own["goal_position"] for own in native[:3]], start[:, 36:], atol=1e-4
    )
    gaps = np.linalg.norm(start[:, 4:7] - start[:, 36:], axis=1)
    np.testing.assert_allclose([own["distance_to_target"] for own in native[:3]], gaps, atol=2e-3)
    assert [own["failure"] for own in native] == ["never reaches it"] * 3 + ["misses the goal"] * 3
    assert [own | {"return": 0} for own in native] == [own | {"return": 0} for own in stock]


def test_the_command_prints_where_failures_stop(capsys):
    line = "eval --task push --episodes 2 --max-steps 3 --sim native --no-tensorboard"
    assert main(line := line.split()) == 0
    assert "push-v3 fails in 2 of 2. never reaches it: 100%" in capsys.readouterr().out
    assert main([*line, "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["per_episode"]) == 2


def test_training_logs_each_tasks_return_and_stages(tmp_path, capsys):
    config = handiwork.DAggerConfig(
        hidden_sizes=(8,), envs_per_task=2, teacher_share=1.0, noise=1e-4
    )
    how = {"task": "pick-place,reach", "steps": 1800, "eval_every": 1700, "eval_episodes": 1}
    run = toys.train(tmp_path, config, physics="exact", **how)
    last = {key: values[-1] for key, values in run.metrics.items()}
    assert last["tasks/pick-place-v3_grasped"] >= 0.5 <= last["tasks/pick-place-v3_near_object"]
    assert last["tasks/pick-place-v3_distance_to_target"] < 0.15
    returns = last["tasks/pick-place-v3_return"], last["tasks/reach-v3_return"]
    assert np.mean(returns) == pytest.approx(last["charts/mean_episodic_return"], abs=1e-3)
    assert "tasks/reach-v3_grasped" not in last
    said = capsys.readouterr().err
    assert "Evaluation at step 1," in said and "%  return " in said
