"""TensorBoard and Weights & Biases, read with their own tools."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import TINY, metrics, train

from handiwork import InputError
from handiwork.cli import main

# The same in each process, so that only the first has to compile the update.
TRAIN = "train ppo --task reach --num-goals 1 --envs-per-task 2 --hidden-sizes 8 --no-score"
CHARTS = "SPS mean_episodic_return mean_episodic_length mean_success_rate mean_evaluation_return"
TAGS = {
    "ppo": "losses/policy_loss losses/entropy_loss losses/approx_kl losses/clip_fracs "
    "losses/value_function losses/values metrics/explained_variance",
    "sac": "losses/qf_values losses/qf_loss losses/actor_loss losses/alpha_loss alpha entropy",
}


def curves(folder):
    reader = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(event.step, event.value) for event in reader.Scalars(tag)]
        for tag in reader.Tags()["scalars"]
    }


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("algorithm", TINY)
def test_the_curves_equal_the_record_across_a_resume(tmp_path, algorithm):
    for steps in (200, 300):
        train(tmp_path, TINY[algorithm], steps=steps, resume=True, eval_every=1, eval_episodes=1)
    shown = curves(tmp_path / "tensorboard")
    charts = [f"charts/{name}" for name in (*CHARTS.split(), "push-v3_success_rate")]
    for tag in charts + TAGS[algorithm].split():
        assert shown[tag] == [(m["env_steps"], pytest.approx(m[tag])) for m in metrics(tmp_path)]


def test_eval_logs_each_episode_and_a_summary(tmp_path, capsys):
    flags = f"eval --task reach --episodes 3 --json --sim native --log-dir {tmp_path}"
    assert main([*flags.split(), "--no-tensorboard"]) == 0 and not list(tmp_path.iterdir())
    assert main(flags.split()) == 0
    score, shown = json.loads(capsys.readouterr().out.splitlines()[-1]), curves(tmp_path)
    assert shown.pop("Episode/Success") == [(0, 1.0), (1, 1.0), (2, 1.0)]
    assert shown.pop("Summary/AvgReward") == [(0, pytest.approx(score["mean_return"]))]
    assert set(shown) == {"Episode/Reward", "Episode/Length"} | {
        f"Summary/{name}" for name in ("StdReward", "AvgLength", "StdLength", "SuccessRate")
    }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_train_serves_on_a_free_port_until_it_ends(tmp_path, number):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = taken.getsockname()[1]
        flags = f"{TRAIN} --minutes 5 --tensorboard-port {busy}"
        command = [sys.executable, "-m", "handiwork", *flags.split(), "--run-dir", tmp_path]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                said = next(line for line in process.stderr if "TensorBoard" in line)
                port = int(re.search(r"http://127\.0\.0\.1:(\d+)", said)[1])
                assert port != busy
                tags = f"http://127.0.0.1:{port}/data/plugin/scalars/tags"
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                eventually(lambda: b"charts/SPS" in direct.open(tags).read())
            finally:
                process.send_signal(number)
            rest = process.stderr.read()
    eventually(lambda: not listening(port))
    if number == signal.SIGINT:
        assert process.returncode == 1 and "Stopped and saved" in rest and "Traceback" not in rest


def test_weights_and_biases_offline(tmp_path):
    pytest.importorskip("wandb")
    flags = f"{TRAIN} --steps 1 --no-tensorboard --wandb-project my-arm --run-dir run"
    private = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}
    environment = os.environ | private | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    command = [sys.executable, "-m", "handiwork", *flags.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    (log,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    for word in (b"my-arm", b"gae_lambda", b"losses/approx_kl"):
        assert word in log.read_bytes()


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=re.escape('pip install "handiwork[wandb]"')):
        train(tmp_path, wandb_project="my-arm")
    assert not list(tmp_path.iterdir())
