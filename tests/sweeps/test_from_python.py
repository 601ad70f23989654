import numpy as np
import pytest
import toys

import handiwork
from handiwork.cli import main


def test_it_names_the_best_setting_and_its_config_trains_that(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(toys.__file__.removesuffix("toys.py"))
    config = handiwork.PPOConfig(hidden_sizes=(16,), envs_per_task=8, rollout_steps=20, gamma=0.5)
    grid = {"learning_rate": np.array([1e-9, 1e-2])}
    sweep = handiwork.sweep(
        config, "toys:Line-v0", tmp_path / "s", seeds=[4], grid=grid, steps=2000
    )
    assert sweep.best == {"learning_rate": 1e-2} and len(sweep.runs) == len(sweep.table) - 1 == 2
    assert "learning\\_rate 0.01" in handiwork.report(sweep, tmp_path / "t.md").read_text()
    line = f"train ppo --config {tmp_path}/s/best.toml --seed 4 --no-score --no-tensorboard"
    assert main([*line.split(), "--threads", "1", "--run-dir", str(tmp_path / "again")]) == 0
    assert toys.outcome(tmp_path / "again")[0] == toys.outcome(sweep.runs[1])[0]


def test_a_function_in_memory_is_refused_before_anything_starts(tmp_path):
    with pytest.raises(handiwork.InputError, match=r"give teacher as FILE\.py:NAME"):
        handiwork.sweep(handiwork.DAggerConfig(teacher=lambda batch: 0), "push", tmp_path / "s")
