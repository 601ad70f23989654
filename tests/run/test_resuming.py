import json
import random
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from toys import TINY, metrics, outcome, stop_at, train

from handiwork import InputError
from handiwork.cli import main

SAMPLES = Path(__file__).parent.parent / "samples"


@pytest.mark.parametrize("algorithm", TINY)
@pytest.mark.parametrize(
    "where", [{}, {"sim": "stock"}, {"task": "Pendulum-v1"}], ids=["native", "stock", "gymnasium"]
)
def test_a_stopped_run_resumes_bit_for_bit(tmp_path, monkeypatch, algorithm, where):
    config = replace(TINY[algorithm], shove_chance=0) if "task" in where else TINY[algorithm]
    if algorithm == "ppo" and not where:  # both schedules have begun at the second stop
        config = replace(config, repeat_until=0.5, noise_fade=1.0)
    settings = {"steps": 600, "resume": True} | where
    train(tmp_path / "whole", config, **settings)
    stops = (100, signal.SIGINT, KeyboardInterrupt), (400, signal.SIGTERM, SystemExit)
    for steps, number, ending in stops:  # before the replay has wrapped, and after
        stop_at(monkeypatch, steps, number)
        with pytest.raises(ending):
            train(tmp_path / "parts", config, **settings)
        stopped = metrics(tmp_path / "parts")
        assert (tmp_path / "parts" / "checkpoints" / str(stopped[-1]["env_steps"])).is_dir()
        assert not (tmp_path / "parts" / "result.json").exists()
    train(tmp_path / "parts", config, **settings)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
    assert metrics(tmp_path / "parts")[: len(stopped)] == stopped  # times too: it did not restart


# The command, killing itself as it is about to put its n-th file in place.
DYING = """
import itertools, os, signal, sys
from handiwork.cli import main
calls, replace = itertools.count(1), os.replace
def dying(source, target):
    if "checkpoints" in str(target) and next(calls) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = dying
sys.exit(main(sys.argv[2:]))
"""


def test_kill_9_at_any_moment_costs_only_time(tmp_path):
    algorithm = "sac"  # whose checkpoints have the most files
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    train(whole, TINY[algorithm], steps=10_000, checkpoint_every=160)
    flags = ["train", algorithm, "--config", str(whole / "config.toml"), "--run-dir", str(killed)]
    flags += ["--resume", "--no-tensorboard"]
    rng, record = random.Random(algorithm), killed / "metrics.jsonl"
    for during_a_save in (True, False):
        count = rng.randint(5, 12) if during_a_save else 0
        size = record.stat().st_size if record.exists() else 0
        with subprocess.Popen([sys.executable, "-c", DYING, str(count), *flags]) as process:
            if not during_a_save:
                while record.stat().st_size < size + 4000 and process.poll() is None:
                    time.sleep(0.002)
                time.sleep(rng.uniform(0.0, 0.05))
                process.kill()
        assert process.returncode == -signal.SIGKILL
        assert not during_a_save or list(killed.glob("checkpoints/.draft-*"))
    early = record.read_text().splitlines()[:3]
    with record.open("a") as file:
        file.write('{"env_steps": 1, "sec')
    assert main(flags) == 0
    assert outcome(killed) == outcome(whole)
    assert record.read_text().splitlines()[:3] == early
    assert not list(killed.rglob(".draft-*"))


def test_a_finished_run_is_left_alone_or_extended(tmp_path):
    config = replace(TINY["ppo"], anneal=False)
    before = outcome(train(tmp_path / "run", config).run_dir)
    assert outcome(train(tmp_path / "run", config, resume=True).run_dir) == before
    assert main(["train", "ppo", "--run-dir", f"{tmp_path}/run", "--resume", "--steps", "600"]) == 0
    assert outcome(tmp_path / "run") == outcome(train(tmp_path / "long", config, steps=600).run_dir)
    assert json.loads((tmp_path / "run" / "result.json").read_text())["env_steps"] == 600


def test_resume_finds_its_folder_under_the_data_dir(tmp_path):
    first, again = (train(None, data_dir=tmp_path, resume=True, steps=n) for n in (100, 200))
    other = train(None, data_dir=tmp_path, resume=True, seed=1)
    assert first.run_dir == again.run_dir != other.run_dir


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        (TINY["ppo"], {"task": "reach"}, "task is reach-v3,push-v3 there and reach-v3 here"),
        (TINY["ppo"], {"seed": 4}, "seed is 0 there and 4 here"),
        (replace(TINY["ppo"], hidden_sizes=(8,)), {}, r"hidden_sizes is \(16,\) there and \(8,\)"),
        (TINY["sac"], {}, "for the algorithm ppo, not sac"),
    ],
)
def test_resuming_another_run_says_what_differs(tmp_path, config, settings, message):
    before = outcome(train(tmp_path).run_dir), (tmp_path / "config.toml").read_bytes()
    with pytest.raises(InputError, match=message):
        train(tmp_path, config, resume=True, **settings)
    assert (outcome(tmp_path), (tmp_path / "config.toml").read_bytes()) == before


@pytest.mark.parametrize(
    "sample",
    [
        *(f"run-format-{name}" for name in ("2-ppo", "2-sac", "3-ppo", "4-ppo", "5-ppo")),
        "checkpoint-format-5-ppo",
    ],
)
def test_the_stored_checkpoints_still_resume(tmp_path, sample):
    run_dir, algorithm = shutil.copytree(SAMPLES / sample, tmp_path / "run"), sample[-3:]
    stored = metrics(run_dir)
    flags = ["--run-dir", str(run_dir), "--resume", "--steps", "440", "--no-tensorboard"]
    assert main(["train", algorithm, *flags]) == 0
    *old, new = metrics(run_dir)
    assert old == stored and new["env_steps"] == 440
    if sample == "run-format-2-ppo":  # it goes on as it began, without what was added to PPO since
        settings = tomllib.loads((run_dir / "config.toml").read_text())["ppo"]
        assert (settings["action_repeat"], settings["foothold_chance"]) == (1, 0.0)
        assert (settings["reward"], settings["learning_rate"]) == ("dense", 0.002)


def test_a_finished_run_with_no_checkpoint_is_not_overwritten(tmp_path, capsys):
    run_dir = shutil.copytree(SAMPLES / "run-format-1", tmp_path / "run")
    assert main(["train", "ppo", "--run-dir", str(run_dir), "--resume", "--no-tensorboard"]) == 2
    assert "--model-path" in capsys.readouterr().err
    assert outcome(run_dir) == outcome(SAMPLES / "run-format-1")
