"""``serve --wire openpi``, on local sockets.

With OPENPI_PYTHON naming a Python that has ``openpi-client``, that client is tried too.
"""

import asyncio
import json
import os
import pickle
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from queue import SimpleQueue

import numpy as np
import peers
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import handiwork
from handiwork.serve.openpi import Server
from handiwork.wire.openpi import pack, unpack

STATE = np.linspace(0, 0.5, 39)
CLIENT = """
import json, sys, numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy
client = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]))
try:
    client.infer({"observation/state": np.zeros(5, np.float32), "prompt": "push-v3"})
except RuntimeError as error:
    refusal = str(error)
request = {"observation/state": np.linspace(0, 0.5, 39), "prompt": "push-v3", "n": np.int64(1)}
reply = client.infer(request | {"observation/image": np.zeros((224, 224, 3), np.uint8)})
print(json.dumps([client.get_server_metadata(), refusal, reply["actions"].tolist()]))
"""


@contextmanager
def served(model, task=None, prompts=None):
    """Yields the port."""
    server, stops = (
        Server(handiwork.RLAgent(model_path=model, task=task), prompts or {}),
        SimpleQueue(),
    )

    async def run():
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        stops.put(lambda: loop.call_soon_threadsafe(stopping.set))
        await server.run(listener, stopping)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, thread = listener.getsockname()[1], threading.Thread(target=asyncio.run, args=[run()])
        thread.start()
        try:
            yield port
        finally:
            stops.get()()
            thread.join()


@contextmanager
def client(port, **options):
    """Yields a function from a request to its actions, or to the error's text."""

    def ask(request):
        connection.send(pack(request) if isinstance(request, dict) else request)
        reply = connection.recv(60)
        return reply if isinstance(reply, str) else unpack(reply)["actions"]

    with connect(f"ws://127.0.0.1:{port}", proxy=None, **options) as connection:
        assert unpack(connection.recv(60))["server"] == "handiwork"
        yield ask


def test_a_served_function_with_a_memory_scores_as_it_does_here():
    steps = {}

    def policy(batch):
        for env, first in zip(batch["env"], batch["first"], strict=True):
            steps[env] = 0 if first else steps[env] + 1
        rows = zip(batch["state"], batch["env"], strict=True)
        return [[peers.reach(state, steps[env])] * 2 for state, env in rows]

    def score(model):
        return handiwork.evaluate(model, "reach,push", sim="native", episodes=2, max_steps=20)

    with served(policy) as port:
        assert score(f"openpi://127.0.0.1:{port}") == score(policy)


def test_the_prompt_or_the_flag_names_the_task():
    zoo = handiwork.load("zoo:mt10")
    with served(zoo, "reach", {"push-v3": "Push it"}) as port, client(port) as ask:
        for prompt, task in {"Push it": "push", "door-open-v3": "door-open", "?": "reach"}.items():
            assert (
                ask({"observation/state": STATE, "prompt": prompt}) == zoo.act(STATE, task)
            ).all()


def test_a_camera_policy_takes_the_upright_frame():
    policy = handiwork.load("zoo:mt10-camera")
    small = np.random.default_rng(0).integers(256, size=(160, 160, 3), dtype=np.uint8)
    image = small.repeat(3, axis=0).repeat(3, axis=1)
    rgb = policy.camera.reduced(image[None])[0].round().astype(np.uint8)
    wanted = policy.act({"rgb": rgb, "observation": STATE}, "push")
    with served(policy, "push") as port, client(port) as ask:
        chunk = ask({"observation/state": STATE[:4], "observation/image": image})
        np.testing.assert_allclose(chunk[0], wanted, atol=1e-5)
        assert "needs observation/image" in ask({"observation/state": STATE[:4]})


def test_a_bad_request_gets_text_and_the_connection_goes_on():
    good = {"observation/state": STATE, "task": "push-v3"}
    refusals = [
        ("text", "binary message"),
        (pickle.dumps(good), "not a msgpack map"),
        ({"state": STATE}, "no key 'observation/state'"),
        (good | {"observation/state": STATE[:4]}, r"shape (39,)"),
        (good | {"observation/state": STATE * np.nan}, "finite numbers"),
        (good | {"observation/state": STATE.astype(object)}, "must hold numbers"),
        (good | {"observation/image": np.zeros((2, 2, 3))}, "must be uint8"),
        (good | {"task": "os:system"}, "not trained on 'os:system'"),
        (good | {"task": ""}, "which task"),
        (good | {"prompt": 1}, "must be text"),
        (good | {"env": -1}, "env must be"),
    ]
    with served("zoo:mt10") as port, client(port) as ask:
        for request, message in refusals:
            assert message in ask(request)
        assert ask(good).shape == (1, 4)
        with (
            pytest.raises(ConnectionClosed, match=r"too big|no close frame"),
            client(port) as other,
        ):
            other(bytes(9 * 2**20))
        with pytest.raises(InvalidStatus, match="403"), client(port, origin="http://page.invalid"):
            pass
        assert ask(good).shape == (1, 4)


def test_connections_have_their_own_ids_and_tracebacks_stay_in_the_log(caplog):
    def policy(batch):
        return [[batch["env"][0], int(batch["first"][0]), 1 / len(batch["prompt"][0]), 0]]

    request = {"observation/state": STATE, "prompt": "a"}
    with served(policy) as port, client(port) as one, client(port) as other:
        answers = [ask(request)[0, :2].tolist() for ask in (one, other, one)]
        assert one(request | {"prompt": ""}) == "the policy failed; the server's log says why"
    assert answers == [[0, 1], [1, 1], [0, 0]] and "ZeroDivisionError" in caplog.text


def test_the_command_serves_until_sigterm():
    with peers.listening(*peers.SERVE, "--wire", "openpi", "--model-path", "zoo:mt10") as process:
        wanted = handiwork.load("zoo:mt10").act(STATE, "push")
        assert (handiwork.load(process.address).act(STATE, "push") == wanted).all()
        with client(process.port), suppress(ConnectionClosed):
            process.terminate()
            assert process.wait(60) == 0


@pytest.mark.skipif("OPENPI_PYTHON" not in os.environ, reason="openpi-client needs NumPy 1")
def test_openpis_own_client():
    with served("zoo:mt10") as port:
        command = [os.environ["OPENPI_PYTHON"], "-I", "-c", CLIENT, str(port)]
        metadata, refusal, chunk = json.loads(subprocess.check_output(command, timeout=60))
    assert "push-v3" in metadata["tasks"] and "shape (39,)" in refusal
    assert chunk == [handiwork.load("zoo:mt10").act(STATE, "push").tolist()]
