"""What holds for every algorithm. A new one fails here until it has a row."""

import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest
import tiny
import toys

import handiwork
from handiwork import registry

# A config, its task, and a budget of several iterations.
RUNS = {
    "ppo": (toys.TINY["ppo"], "reach,push", 400),
    "sac": (replace(toys.TINY["sac"], shove_chance=0), "Pendulum-v1", 400),  # has worker processes
    "trpo": (tiny.TRPO, "reach,push", 400),
    "td3": (replace(tiny.TD3, reuse_chance=0.5), "reach,push", 400),
    "iql": (handiwork.IQLConfig(hidden_sizes=(16,), batch_size=8), "reach,push", 4000),
    "td3bc": (handiwork.TD3BCConfig(hidden_sizes=(16,), batch_size=8), "reach,push", 4000),
    "bc": (tiny.BC, "reach,push", 5000),
    "dagger": (tiny.DAGGER, "reach,push", 900),
    "camera": (tiny.CAMERA, "push", 160),
    "hype": (tiny.HYPE, "push", 700),
    "hyper": (replace(tiny.HYPER, pretrain_updates=20), "push", 400),
    **{name: (config, "ML1:reach", 260) for name, config in tiny.META.items()},
    "skills": (tiny.SKILLS, "UR5-BowlRandCamEnv-v0", 330),
    "master": (tiny.MASTER, "UR5-BowlEnv-v0", 700),
}


@pytest.mark.parametrize("name", tuple(registry.BUILT_IN))
def test_it_repeats_stops_cleanly_resumes_and_loads(name, tmp_path, monkeypatch, demos_dir):
    config, task, steps = RUNS[name]
    config = replace(config, demos=str(demos_dir)) if "--demos" in config.example else config

    def train(folder, **settings):
        return toys.train(tmp_path / folder, config, task=task, steps=steps, threads=2, **settings)

    whole, children = train("whole"), set(psutil.Process().children(recursive=True))
    toys.stop_at(monkeypatch, 0.55 * steps, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt) as held:  # whose frames keep any pool from collection
        train("cut")
    assert held and set(psutil.Process().children(recursive=True)) <= children
    assert toys.metrics(tmp_path / "cut")[-1]["env_steps"] < steps
    resumed, other = train("cut", resume=True), train("other", seed=1)
    assert toys.outcome(resumed.run_dir) == toys.outcome(whole.run_dir)
    assert toys.outcome(other.run_dir)[0] != toys.outcome(whole.run_dir)[0]

    how = {"episodes": 1, "max_steps": 6, "sim": "native", "curve": False}
    kept, loaded = (handiwork.evaluate(p, task, **how) for p in (whole.policy, whole.run_dir))
    assert kept["mean_return"] == pytest.approx(loaded["mean_return"])
    np.testing.assert_equal(handiwork.load(whole.run_dir).arrays(), whole.policy.arrays())
