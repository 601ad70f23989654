"""Domain randomization beyond training: snapshots, demonstrations, scores and plots."""

import json
import re

import numpy as np
import pytest
import toys

import handiwork
from handiwork import InputError
from handiwork.cli import main

PLANS = np.tile(np.float32([0.3, 0.5, -1, 1]), (1, 12, 1))


def started(**options):
    pool = handiwork.make("push", num_goals=1, **options)
    pool.reset()
    return pool


def test_a_snapshot_goes_on_as_a_pool_with_the_other_physics_would():
    pool, wrong = started(vary={"mass": 3}), {"damping": 5, "action_delay": 2}
    state, true = pool.snapshot(0), pool.rollout(PLANS).observations
    wanted = started(vary=wrong | {"mass": 3}).rollout(PLANS).observations
    assert (pool.rollout(PLANS, state.with_physics(vary=wrong)).observations == wanted).all()
    assert (wanted != true).any() and (pool.rollout(PLANS, state).observations == true).all()
    plain = started()
    plain.restore(plain.snapshot().with_physics(vary=wrong | {"mass": 3}))
    assert (plain.rollout(PLANS).observations == wanted).all()
    fast = started(physics="fast", vary={"mass": 3})
    assert (fast.rollout(PLANS, state.with_physics("fast"))[0] == fast.rollout(PLANS)[0]).all()
    with pytest.raises(InputError, match="only a native pool's"):
        started(sim="stock").snapshot().with_physics(vary=wrong)


def test_varied_demonstrations_are_entered_with_what_they_drew(tmp_path):
    vary = ["damping=2:4", "action_delay=3", "observation_noise=0.01"]
    folder = handiwork.record("expert", "push", tmp_path, episodes=2, max_steps=15, vary=vary)
    first, second = handiwork.load_demos(folder)
    assert first.drawn[2] != second.drawn[2]
    for step in 1, 10:
        pool = started()
        np.testing.assert_allclose(
            second.enter(pool, step)[0], second.observations[step], atol=1e-12
        )
        assert (pool.step(second.actions[None, step])[0] == second.observations[step + 1]).all()


def test_a_run_can_be_scored_under_another_variation(tmp_path):
    how = {"task": "Line-v0", "eval_vary": ["mass=2"], "threads": 1}
    with pytest.raises(InputError, match="Meta-World"):
        toys.train(tmp_path / "a", **how)
    config = handiwork.DAggerConfig(hidden_sizes=(8,), envs_per_task=1)
    how = {"task": "reach", "eval_vary": ["action_delay=8"], "eval_every": 1, "eval_episodes": 1}
    run = toys.train(tmp_path / "b", config, steps=1, **how)
    how = {"episodes": 1, "num_goals": 5, "sim": "native"}
    delayed, usual = (
        handiwork.evaluate(run, "reach", vary=v, **how) for v in (["action_delay=8"], [])
    )
    assert (
        run.metrics["charts/mean_evaluation_return"][-1]
        == delayed["mean_return"]
        != usual["mean_return"]
    )


def test_a_sweep_of_one_quantity_compares_models_task_by_task(tmp_path, capsys):
    line = "eval --task reach,push --model-path zoo:mt50 random --sweep mass=1,2 --episodes 1"
    line = [*line.split(), "--max-steps", "100", "--sim", "native", "--no-tensorboard"]
    assert main([*line, "--plot", str(tmp_path / "a.svg"), "--json"]) == 0
    models = json.loads(capsys.readouterr().out)["models"]
    assert [(own["model"], own["points"][0]["success_rate"]) for own in models] == [
        ("zoo:mt50", 1),
        ("random", 0),
    ]
    texts = set(re.findall(r">([^<]+)</text>", (tmp_path / "a.svg").read_text()))
    assert texts >= {"All tasks", "reach-v3", "push-v3", "zoo:mt50", "random"}
    assert main(line) == 0 and re.search(r"2 +push-v3 +100.0% .* 0.0%", capsys.readouterr().out)
    assert main(line[:6]) == 2 and "only --sweep takes several" in capsys.readouterr().err
