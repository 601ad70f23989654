"""Others' clients and servers of the Kinitro protocol, which share no code with ours.

``python peers.py VERSION MANNER`` serves an agent that reaches for the goal, in that manner.
"""

import asyncio
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import capnp
import numpy as np

SCHEMAS = {
    version: capnp.SchemaParser().load(str(Path(__file__).parent / "schemas" / f"v{version}.capnp"))
    for version in (1, 2)
}
SERVE = [sys.executable, "-m", "handiwork", "serve", "--port", "0"]


def run(coroutine):
    return asyncio.run(capnp.run(asyncio.wait_for(coroutine, 120)))


@contextmanager
def listening(*command, **options):
    """Yield a server's process, with the ``port`` and ``address`` that it printed."""
    command = list(map(str, command))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.address = re.search(r"\w+://\S+", process.stdout.readline())[0]
            process.port = int(process.address.rpartition(":")[2])
            yield process
        finally:
            process.kill()


def foreign(version, manner):
    return listening(sys.executable, __file__, version, manner, stderr=subprocess.DEVNULL)


def tensor(array):
    array = np.asarray(array)
    return {"data": array.tobytes(), "shape": list(array.shape), "dtype": str(array.dtype)}


def array_of(tensor):
    return np.frombuffer(tensor.data, tensor.dtype).reshape(list(tensor.shape))


def entries(arrays):
    return {"entries": [{"key": key, "tensor": tensor(array)} for key, array in arrays.items()]}


class Client:
    @classmethod
    async def connect(cls, port, version=1, schema=None):
        self = cls()
        self.version = version
        self.stream = await capnp.AsyncIoStream.create_connection("127.0.0.1", port)
        self.rpc = capnp.TwoPartyClient(self.stream)
        self.agent = self.rpc.bootstrap().cast_as((schema or SCHEMAS[version]).Agent)
        return self

    def wrap(self, fields):
        return (
            fields if self.version == 1 else {"entries": [{"key": "__value__", "tensor": fields}]}
        )

    async def act(self, obs):
        return array_of((await self.agent.act(self.wrap(tensor(obs)))).action)

    async def refusal(self, obs):
        """The text of the error that this call must get."""
        try:
            await self.agent.act(obs)
        except capnp.KjException as error:
            return error.description
        raise AssertionError("the call was answered")


def reach(obs, steps=0):
    """It speeds up through an episode, so that a missed reset changes the return."""
    return np.append((obs[36:39] - obs[:3]) * min(steps, 20), 0.0)


async def _serve(version, manner):
    class Agent(SCHEMAS[version].Agent.Server):
        steps = 0

        async def ping(self, message, **_):
            return "pong"

        async def reset(self, **_):
            if manner == "one-hot":
                raise NotImplementedError
            Agent.steps = 0

        async def act(self, obs, **_):
            obs = array_of(obs if version == 1 else obs.entries[0].tensor)
            Agent.steps += 1
            if manner == "one-hot":
                assert obs.shape == (49,), "MT10 only"
                return tensor([obs[39:].argmax() / 10, 0, 0, 0])
            if manner == "slow":
                await asyncio.sleep(60)
            if manner == "dies":
                os._exit(1)
            if manner == "raises":
                raise RuntimeError("\x1b[2Jthe gears are stuck")
            assert obs.shape == (39,)
            wrong = {
                "nan": tensor([np.nan] * 4),
                "short": tensor([0.0] * 3),
                "object": tensor([0.0] * 4) | {"dtype": "object"},
            }
            return wrong.get(manner, tensor(reach(obs, Agent.steps)))

    async def attend(stream):
        await capnp.TwoPartyServer(stream, bootstrap=Agent()).on_disconnect()

    server = await capnp.AsyncIoStream.create_server(attend, "127.0.0.1", 0)
    print(f"capnp://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(capnp.run(_serve(int(sys.argv[1]), sys.argv[2])))
