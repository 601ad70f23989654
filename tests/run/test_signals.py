"""A signal is heeded wherever a run is. Were it not, these tests would never end."""

import os
import signal
import subprocess
import sys
import time

import pytest
from toys import metrics, outcome, train

from handiwork.algos.ppo.learner import PPO
from handiwork.run import loop, training


def endless(*arguments):
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)
    pytest.fail("the signal was ignored")


def test_a_long_round_is_given_up_and_the_one_before_is_saved(tmp_path, monkeypatch):
    whole, iterate = train(tmp_path / "whole", checkpoint_every=10**6), PPO.iterate
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop, "GRACE_SECONDS", 1e-6)  # so every round counts as slow
        patch.setattr(PPO, "iterate", lambda *a: endless() if a[1] > 0.5 else iterate(*a))
        train(tmp_path / "cut", checkpoint_every=10**6)
    assert sorted(path.name for path in tmp_path.glob("cut/checkpoints/*")) == ["200", "best"]
    resumed = train(tmp_path / "cut", checkpoint_every=10**6, resume=True)
    assert outcome(resumed.run_dir) == outcome(whole.run_dir)
    assert sorted(path.name for path in tmp_path.glob("cut/checkpoints/*")) == ["360", "best"]


def test_an_evaluation_is_given_up_and_nothing_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_assess", endless)
    with pytest.raises(SystemExit):
        train(tmp_path, eval_every=150)
    assert metrics(tmp_path)[-1]["env_steps"] == 200 and (tmp_path / "checkpoints/200").is_dir()


# A key derivation stands for compiled code, in which Python handles no signal.
STUCK = """
import hashlib, os, signal, threading
from handiwork.run import signals
signals._STUCK_SECONDS = 0.1
with signals.exiting_if_stuck(signal.SIGTERM), signals.stop_requests() as stop:
    with stop.interruptible(0.01):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
"""


def test_a_process_stuck_in_compiled_code_is_ended():
    done = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr


COMPUTING = """
import os, signal, time, jax
from handiwork.algos.ppo.learner import PPO
from handiwork.run import loop

def iterate(self, progress):
    start = jax.numpy.eye(256)
    endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0, 0] > 0, lambda x: x @ x, x))
    endless(start)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)

PPO.iterate, loop.GRACE_SECONDS = iterate, 0.2
"""


def test_the_command_ends_cleanly_while_jax_is_computing(tmp_path):
    (tmp_path / "computing.py").write_text(COMPUTING)
    command = "-m handiwork train ppo --task Pendulum-v1 --threads 1 --plugin computing"
    done = subprocess.run(
        [sys.executable, *command.split()], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 1 and "Stopped within a round" in done.stdout + done.stderr
