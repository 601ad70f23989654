"""``capnp://HOST:PORT`` as a model, against our server and others'."""

import gc
import json
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest
from peers import SERVE, foreign, listening, reach

import handiwork
from handiwork import HandiworkError, InputError
from handiwork.cli import main
from handiwork.policy.interface import Policy

OBS = np.full(39, 0.2)


@pytest.fixture(scope="module")
def ours():
    with listening(*SERVE) as server:
        yield server.address


@pytest.mark.parametrize(
    ("task", "sim", "options"),
    [("MT10", "native", ""), ("hammer,push", "stock", "/?Version=1&timeout=30.5")],
)
def test_a_score_over_the_wire_equals_the_local_one(ours, task, sim, options):
    settings = {"episodes": 2, "sim": sim}
    local = handiwork.evaluate("zoo:mt50", task, **settings)
    assert handiwork.evaluate(ours + options, task, **settings) == local
    assert local["success_rate"] > 0.9


def test_the_command_scores_an_address_and_ends_cleanly(ours):
    flags = f"eval --model-path {ours.upper()} --episodes 2 --json --no-tensorboard".split()
    result = subprocess.run([sys.executable, "-m", "handiwork", *flags], capture_output=True)
    assert result.returncode == 0 and b"Traceback" not in result.stderr
    assert json.loads(result.stdout).items() >= {"success_rate": 1.0, "taught": None}.items()


class Reaching(Policy):
    tasks = ("reach-v3",)

    def initial_carry(self, episodes):
        return 0

    def step(self, carry, obs, task_ids):
        return carry + 1, np.clip([reach(one, carry + 1) for one in obs], -1, 1).astype("f4")


@pytest.mark.parametrize("version", [1, 2])
def test_a_foreign_agent_with_a_memory_plays_one_episode_at_a_time(version, tmp_path):
    local = handiwork.evaluate(Reaching(), "reach", episodes=3, sim="native")
    with foreign(version, "sound") as server:
        assert handiwork.evaluate(server.address, "reach", episodes=3, sim="native") == local
        flags = f"demos --task reach --episodes 3 --model-path {server.address} --out".split()
        assert main([*flags, str(tmp_path)]) == 0
        # It takes no one-hot, so a suite is played without.
        assert handiwork.evaluate(server.address, "MT10", episodes=1, max_steps=1, sim="native")
    assert local["success_rate"] == 1.0
    assert [episode.failed for episode in handiwork.load_demos(tmp_path)] == [False] * 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_foreign_multi_task_agent_gets_the_one_hot(version):
    with foreign(version, "one-hot") as server:
        assert handiwork.evaluate(server.address, "MT10", episodes=1, max_steps=1, sim="native")
        policy = handiwork.load(f"{server.address}?one-hot=mt10")
        assert policy.act([OBS, OBS], ["push", "door-open"])[:, 0] == pytest.approx([0.1, 0.3])
        with pytest.raises(InputError, match="no place for soccer-v3"):
            policy.act(OBS, "soccer")
        with pytest.raises(HandiworkError, match="MT10 only"):
            handiwork.load(server.address).act(OBS)


@pytest.mark.parametrize(
    ("manner", "message"),
    [
        ("slow", "no answer within 1.5 s"),
        ("dies", "closed the connection"),
        ("raises", "as V2: RuntimeError:  [2Jthe gears are stuck"),
        ("nan", "must send 4 finite values"),
        ("short", "in shape (3,)"),
        ("object", "sent a bad action: dtype must be"),
    ],
)
def test_a_faulty_agent_ends_the_evaluation_with_one_line(manner, message, capsys):
    with foreign(2, manner) as server:
        assert main(["eval", "--model-path", f"{server.address}?timeout=1.5", "--json"]) == 1
    out, err = capsys.readouterr()
    assert not out and message in err.splitlines()[-1] and "Traceback" not in err


def test_a_port_that_is_closed_or_silent_is_refused():
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        address = f"capnp://127.0.0.1:{other.getsockname()[1]}"
        with pytest.raises(InputError, match=f"{address} cannot be reached: Connection refused"):
            handiwork.load(address)
        other.listen()
        with pytest.raises(InputError, match="no answer within"):
            handiwork.load(f"{address}?timeout=0.1")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("//127.0.0.1", "capnp://HOST:PORT"),
        ("127.0.0.1:1", "capnp://HOST:PORT"),
        ("//127.0.0.1:99999", "capnp://HOST:PORT"),
        ("//[::1:1", "capnp://HOST:PORT"),
        ("//127.0.0.1:1?timeout=soon", "timeout must be a number"),
        ("//127.0.0.1:1?version=3", "one of 1, 2"),
        ("//127.0.0.1:1?time=3", "choose from timeout, version, one_hot"),
    ],
)
def test_a_bad_address_is_refused(rest, message):
    with pytest.raises(InputError, match=message):
        handiwork.load(f"capnp:{rest}")


def test_connections_coexist_and_leave_no_thread(ours):
    gc.collect()
    before = set(threading.enumerate())
    agents = [handiwork.RLAgent(model_path=ours, task=task) for task in ("push", "reach")]
    expected = handiwork.load("zoo:mt50").act([OBS, OBS], ["push", "reach"])
    np.testing.assert_array_equal([agent.act(OBS) for agent in agents], expected)
    del agents
    assert set(threading.enumerate()) <= before
