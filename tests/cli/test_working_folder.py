"""Modules that lie in the working folder."""

import subprocess
import sys
from importlib.util import find_spec

import gymnasium
import pytest

import handiwork
from handiwork.processes import in_processes
from handiwork.registry import algorithm as imported

STRAY = "raise SystemExit('a stray file was imported')"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    gymnasium.registry.pop("Nearby-v0", None)


def test_a_named_task_is_found_there_by_workers_too(tmp_path):
    (tmp_path / "colorsys.py").write_text(STRAY)
    (tmp_path / "nearby_parts.py").write_text("from toys import Line")
    (tmp_path / "nearby_jobs.py").write_text("import colorsys\nanswer = abs")
    (tmp_path / "nearby_envs.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Nearby-v0', 'nearby_parts:Line', max_episode_steps=5)"
    )
    handiwork.make("gymnasium.envs:Pendulum-v1").close()
    assert not find_spec("nearby_envs")
    pool = handiwork.make("nearby_envs:Nearby-v0")
    assert pool.reset()[0].shape == (1, 1)
    pool.close()
    assert list(in_processes("nearby_jobs:answer", [-2], 1)) == [(0, 2)]


def test_a_named_algorithm_or_inner_learner_is_found_there(tmp_path, monkeypatch):
    (tmp_path / "nearby_algo.py").write_text("from handiwork import PPOConfig as Mine")
    assert imported("nearby_algo:Mine") is handiwork.PPOConfig
    (other := tmp_path / "other").mkdir()
    monkeypatch.chdir(other)
    (other / "nearby_inner.py").write_text("class Mine: pass")
    with pytest.raises(handiwork.InputError, match="lacks the methods"):
        handiwork.HyPEConfig(inner="nearby_inner:Mine").own_inner_learner()


def test_python_m_imports_no_stray_file(tmp_path):
    for name in "tyro", "random", "numpy":
        (tmp_path / f"{name}.py").write_text(STRAY)
    subprocess.run([sys.executable, "-m", "handiwork", "tasks"], check=True, capture_output=True)
