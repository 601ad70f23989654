"""The server in its own process, and clients that were built from other schemas."""

import asyncio
import signal
import socket
import struct
import subprocess
from contextlib import ExitStack, suppress

import capnp
import numpy as np
import pytest
from peers import SERVE, Client, entries, listening, run, tensor

import handiwork
from handiwork.serve.server import MAX_CONNECTIONS
from handiwork.sim.suites import SUITES
from handiwork.wire.messages import SCHEMA

OBS = np.random.default_rng(0).uniform(0, 0.5, (20, 39))
GOOD = tensor(OBS[0])


@pytest.fixture(scope="module")
def policy():
    return handiwork.load("zoo:mt50")


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    """One server takes all the abuse. It must outlive it, and log no traceback."""
    log = tmp_path_factory.mktemp("server") / "log"
    with log.open("w") as file, listening(*SERVE, "--task", "Push", stderr=file) as server:
        assert server.address.startswith("capnp://127.0.0.1:")
        yield server.port
        server.terminate()
        assert server.wait(30) == 0
    assert "Traceback" not in log.read_text()


@pytest.mark.parametrize("version", [1, 2])
def test_a_client_gets_the_policys_actions(port, policy, version):
    async def talk():
        client = await Client.connect(port, version)
        assert (await client.agent.ping("hello")).response == "pong"
        await client.agent.reset()
        for obs in OBS[0], OBS[1].astype(np.float32):
            np.testing.assert_array_equal(
                await client.act(obs), policy.act(obs, "push"), strict=True
            )
        for suite in "MT10", "MT25", "MT50":
            for task, one_hot in zip(SUITES[suite], np.eye(len(SUITES[suite])), strict=True):
                action = await client.act([*OBS[0], *one_hot])
                np.testing.assert_array_equal(action, policy.act(OBS[0], task))

    run(talk())


def test_replies_to_many_clients_do_not_mix(port, policy):
    async def talk(index):
        client, obs = await Client.connect(port, 1 + index % 2), OBS + index / 100
        actions = await asyncio.gather(*map(client.act, obs))
        np.testing.assert_array_equal(actions, policy.act(obs, "push"))

    async def crowd():
        await asyncio.gather(*map(talk, range(64)))

    run(crowd())


def test_each_connection_has_its_own_state():
    """The random policy's state is its stream, and each reset takes the next stream."""
    local = handiwork.RLAgent(model_path="random")
    local.act(OBS[0])  # the server's warm-up
    streams = []
    for _ in range(3):
        local.reset()
        streams.append([local.act(OBS[0]) for _ in range(3)])

    async def talk(port):
        a, b = await Client.connect(port), await Client.connect(port, 2)
        played = [await client.act(OBS[0]) for client in (a, b, a, b)]
        await a.agent.reset()
        return played + [await client.act(OBS[0]) for client in (a, b)]

    with listening(*SERVE, "--model-path", "random") as server:
        order = (0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (1, 2)
        np.testing.assert_array_equal(run(talk(server.port)), [streams[s][i] for s, i in order])


async def refuses(client, obs, reason, policy):
    text = await client.refusal(obs)
    assert reason in text and "\n" not in text.strip() and "Traceback" not in text
    np.testing.assert_array_equal(await client.act(OBS[0]), policy.act(OBS[0], "push"))


@pytest.mark.parametrize("version", [1, 2])
def test_a_bad_tensor_gets_one_line_and_the_connection_goes_on(port, policy, version):
    bad = [
        (
            tensor(np.zeros(38)),
            "has shape (39,), or with the task's one-hot (49,) or (64,) or (89,)",
        ),
        (tensor(OBS[:2]), "not (2, 39)"),
        (tensor(0.0), "not ()"),
        (GOOD | {"dtype": "object"}, "dtype must be one of float64"),
        (GOOD | {"dtype": "line\nbreak" * 1000}, "dtype must be"),
        (GOOD | {"dtype": ""}, "dtype must be"),
        (GOOD | {"dtype": "float32"}, "needs 156 bytes, not 312"),
        (GOOD | {"shape": [-1]}, "negative"),
        (GOOD | {"shape": [-39, -1]}, "negative"),
        (GOOD | {"shape": [1] * 100_000}, "at most 8 dimensions"),
        (tensor(OBS[0] * np.nan), "NaN"),
        (tensor(OBS[0] * np.inf), "too large"),
        (tensor([*OBS[0], *np.ones(10)]), "not a one-hot"),
    ]

    async def talk():
        client = await Client.connect(port, version)
        for fields, reason in bad:
            await refuses(client, client.wrap(fields), reason, policy)

    run(talk())


def test_bad_entries_get_one_line(port, policy):
    state, image = np.zeros(14), np.zeros((3, 480, 480), np.uint8)
    bad = [
        (
            entries({"observation.state": state, "observation.image": image}),
            "camera policy is needed",
        ),
        (entries({"obs": OBS[0]}), "no key '__value__', only ['obs']"),
        (entries({}), "no key '__value__'"),
        (entries({str(key): state for key in range(65)}), "at most 64 entries"),
        ({"entries": [{"key": "__value__", "tensor": GOOD}] * 2}, "twice"),
    ]

    async def talk():
        client = await Client.connect(port, 2)
        for obs, reason in bad:
            await refuses(client, obs, reason, policy)

    run(talk())


def test_other_pointers_and_task_names_are_refused(port):
    async def talk():
        agent = (await Client.connect(port, schema=SCHEMA)).agent
        request = agent.act_request()
        request.obs.set_as_text("a pickle, in an earlier protocol")
        with pytest.raises(capnp.KjException, match="neither a Tensor"):
            await request.send()
        request = agent.act_request(task="this:Env-v0")  # the name of a module, to Gymnasium
        request.obs.as_struct(SCHEMA.Tensor).from_dict(GOOD)
        with pytest.raises(capnp.KjException, match="not trained on 'this:Env-v0', only on"):
            await request.send()

    run(talk())


def recorded_call():
    """The bytes with which a client opens a connection and calls ``act``."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        async def call():
            client = await Client.connect(listener.getsockname()[1])
            with suppress(TimeoutError):
                await asyncio.wait_for(client.act(OBS[0]), 0.3)

        run(call())
        with listener.accept()[0] as connection, connection.makefile("rb") as file:
            content = file.read()
    return content[: content.index(GOOD["data"]) + 1000]


def test_abuse_never_harms_another_client(port, policy):
    call, rng = recorded_call(), np.random.default_rng(0)
    garbage = [b"GET / HTTP/1.1\r\n\r\n", *(rng.bytes(size) for size in (1, 7, 64, 100_000))]
    garbage += [call[:cut] for cut in range(4, len(call), 24)]
    for _ in range(200):
        damaged = np.frombuffer(call, np.uint8).copy()
        damaged[rng.integers(0, len(call), 3)] = rng.integers(0, 256, 3)
        garbage.append(damaged.tobytes())

    async def talk():
        client = await Client.connect(port)
        with ExitStack() as stalled:
            for index, content in enumerate(garbage):
                connection = stalled.enter_context(socket.create_connection(("127.0.0.1", port)))
                with suppress(ConnectionError):
                    connection.sendall(content)
                if index % 3 == 1:  # vanishes with a reset
                    connection.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                if index % 3:
                    connection.close()
                np.testing.assert_array_equal(await client.act(OBS[0]), policy.act(OBS[0], "push"))

    run(talk())


def test_an_oversized_message_is_refused_from_its_header(port):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(struct.pack("<II", 0, 2**20 + 1))  # one segment of that many words
        assert b"exceeds size limit" in connection.makefile("rb").read()


def test_a_client_that_never_reads_is_dropped(port):
    """Its calls are requests for the bootstrap capability, each under a new number."""
    rpc = capnp.SchemaParser().load(
        f"{capnp.__path__[0]}/rpc.capnp", imports=[f"{capnp.__path__[0]}/.."]
    )
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.connect(("127.0.0.1", port))
        with pytest.raises(ConnectionError):
            for number in range(1_000_000):
                message = rpc.Message.new_message(bootstrap={"questionId": number})
                connection.sendall(message.to_bytes())


def test_connections_past_the_limit_are_turned_away():
    async def talk(port):
        clients = [await Client.connect(port) for _ in range(MAX_CONNECTIONS)]
        with socket.create_connection(("127.0.0.1", port), timeout=30) as extra:
            assert extra.recv(1) == b""
        for client in clients:
            assert (await client.agent.ping("")).response == "pong"
        clients.pop().stream.close()
        for _ in range(20):  # gives the server turns to notice
            await clients[0].agent.ping("")
        assert (await (await Client.connect(port)).agent.ping("")).response == "pong"

    with listening(*SERVE, stderr=subprocess.DEVNULL) as server:
        run(talk(server.port))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_clients_connected(number):
    command = ["server" if word == "serve" else word for word in SERVE]
    with listening(*command, "--model-path", "zoo:mt10", stderr=subprocess.PIPE) as server:

        async def talk():
            client = await Client.connect(server.port)
            assert "say which task" in await client.refusal(GOOD)
            soccer = np.eye(50)[SUITES["MT50"].index("soccer-v3")]
            assert "not trained on soccer-v3" in await client.refusal(tensor([*OBS[0], *soccer]))
            server.send_signal(number)
            await client.rpc.on_disconnect()

        run(talk())
        assert server.wait(30) == 0 and "Traceback" not in server.stderr.read()


def test_a_taken_port_is_named(port):
    result = subprocess.run([*SERVE[:-1], str(port)], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"port {port} is taken" in result.stderr
