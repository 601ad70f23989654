"""Time ``handiwork serve`` over loopback, beside a server whose handler does nothing."""

import asyncio
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import capnp
import numpy as np
from records import HANDIWORK, provenance, save

import handiwork

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from peers import SCHEMAS, Client, array_of, listening, tensor

SERVE = [*HANDIWORK, "serve", "--model-path", "zoo:mt50", "--task", "push-v3", "--port", "0"]
CLIENTS, CALLS, STAGES = 64, 200_000, 5
OBS = np.random.default_rng(0).uniform(0, 0.5, (CLIENTS, 25, 39))


async def do_nothing() -> None:
    action = tensor(np.zeros(4, np.float32))

    class Idle(SCHEMAS[1].Agent.Server):
        async def act_context(self, context):
            reply = context.results.action
            reply.data, reply.shape, reply.dtype = action.values()

    async def attend(stream):
        await capnp.TwoPartyServer(stream, bootstrap=Idle()).on_disconnect()

    server = await capnp.AsyncIoStream.create_server(attend, "127.0.0.1", 0)
    print(f"capnp://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


async def timed(client: Client, obs: np.ndarray) -> tuple[float, np.ndarray]:
    message = client.wrap(tensor(obs))
    started = time.perf_counter()
    response = await client.agent.act(message)
    return time.perf_counter() - started, array_of(response.action)


async def first_call(port: int) -> float:
    started = time.perf_counter()
    await (await Client.connect(port)).act(OBS[0, 0])
    return time.perf_counter() - started


async def round_trips(ours: int, idle: int, version: int) -> dict[str, int]:
    """The two take turns, so that both meet the same machine."""
    clients = {
        "ours": await Client.connect(ours, version),
        "idle": await Client.connect(idle, version),
    }
    times = {name: [] for name in clients}
    for _ in range(40):
        for name, client in clients.items():
            times[name] += [(await timed(client, OBS[0, 0]))[0] for _ in range(250)]
    return {name: round(1e6 * np.median(each)) for name, each in times.items()}


async def crowd(server: subprocess.Popen) -> dict[str, object]:
    """Each client has its own observations, and checks every reply. An error ends the run."""
    policy, times, wrong, megabytes = handiwork.load("zoo:mt50"), [], 0, []
    clients = [await Client.connect(server.port, 1 + index % 2) for index in range(CLIENTS)]
    expected = [policy.act(obs, "push-v3") for obs in OBS]

    async def play(index: int) -> None:
        nonlocal wrong
        for call in range(CALLS // CLIENTS // STAGES):
            seconds, action = await timed(clients[index], OBS[index, call % 25])
            times.append(seconds)
            wrong += action.tobytes() != expected[index][call % 25].tobytes()

    for _ in range(STAGES):
        await asyncio.gather(*map(play, range(CLIENTS)))
        status = Path(f"/proc/{server.pid}/status").read_text()
        megabytes.append(round(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1000, 1))
    median, high, most = np.round(1e3 * np.percentile(times, [50, 99, 100]), 1)
    return {
        "clients": CLIENTS,
        "calls": len(times),
        "wrong_replies": wrong,
        "milliseconds": {"median": median, "99%": high, "most": most},
        "server_megabytes_by_stage": megabytes,
    }


async def main() -> None:
    record, firsts = provenance("pycapnp"), []
    for _ in range(5):
        with listening(*SERVE) as server:
            firsts.append(round(1e3 * await first_call(server.port), 1))
    figures = {"first_call_milliseconds": firsts}
    with ExitStack() as stack:
        ours = stack.enter_context(listening(*SERVE))
        idle = stack.enter_context(listening(sys.executable, __file__, "--idle"))
        figures["round_trip_microseconds"] = {
            f"V{version}": await round_trips(ours.port, idle.port, version) for version in (1, 2)
        }
        figures["crowd"] = await crowd(ours)
    save("serving", record | figures)
    print(figures)


if __name__ == "__main__":
    asyncio.run(capnp.run(do_nothing() if "--idle" in sys.argv else main()))
