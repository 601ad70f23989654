"""A `Group` in another process. Its setup travels as JSON, and the rest as raw float64 rows.

Gymnasium's own `AsyncVectorEnv` would send pickles, and start a process for every environment.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import IO
from weakref import WeakSet

import numpy as np
from gymnasium.envs.registration import EnvSpec

from handiwork.errors import HandiworkError
from handiwork.sim.gymnasium.group import Group
from handiwork.sim.pool import Floats

_DONE, _FAILED = b"+", b"-"
_inputs: WeakSet[IO[bytes]] = WeakSet()  # a worker ends once no process holds its input open


def _close_inputs() -> None:
    for pipe in _inputs:
        with suppress(OSError):
            pipe.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inputs)


def portable(spec: EnvSpec) -> bool:
    """Whether another process can rebuild the environment from its spec's JSON."""
    if not isinstance(spec.entry_point, str) or spec.entry_point.startswith("__main__"):
        return False
    try:
        return EnvSpec.from_json(spec.to_json()) == spec
    except (TypeError, ValueError):
        return False


class Worker:
    def __init__(self, spec: EnvSpec, count: int, reply_size: int) -> None:
        self._id, self._shape = spec.id, (count, reply_size)
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, spec.to_json(), str(count), json.dumps(sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        assert self._process.stdin and self._process.stdout
        self._orders, self._replies = self._process.stdin, self._process.stdout
        _inputs.add(self._orders)

    def send(self, orders: Floats) -> None:
        with suppress(BrokenPipeError):  # `receive` then says why
            self._orders.write(orders.tobytes())
            self._orders.flush()

    def receive(self) -> Floats:
        size = 8 * self._shape[0] * self._shape[1]
        if (status := self._replies.read(1)) == _FAILED:
            raise HandiworkError(self._replies.read().decode())
        if status != _DONE or len(replies := self._replies.read(size)) != size:
            raise HandiworkError(f"a process that was stepping {self._id} has died")
        return np.frombuffer(replies).reshape(self._shape)

    def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)
        self._process.kill()
        self._process.wait()


def _serve(spec: str, count: str, path: str) -> None:
    """Answer orders until the parent closes the pipe or dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals all; the parent must save
    sys.path[:] = json.loads(path)
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # what an environment prints must stay out of the replies
        try:
            group = Group(EnvSpec.from_json(spec), int(count))
            size = 8 * int(count) * group.order_size
            while len(orders := sys.stdin.buffer.read(size)) == size:
                rows = group.run(np.frombuffer(orders).reshape(int(count), -1))
                replies.write(_DONE + rows.tobytes())
                replies.flush()
            group.close()
        except HandiworkError as error:
            replies.write(_FAILED + str(error).encode())


if __name__ == "__main__":
    _serve(*sys.argv[1:])
