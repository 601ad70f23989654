"""A `Group` in another process. Its setup travels as JSON, and the rest as raw float64 rows.

Gymnasium's own `AsyncVectorEnv` would send pickles, and start a process for every environment.
"""

import json
import signal
from contextlib import closing, suppress
from typing import IO

import numpy as np
from gymnasium.envs.registration import EnvSpec

from handiwork.errors import HandiworkError
from handiwork.processes import PipeClosedError, Process
from handiwork.sim.gymnasium.group import Group
from handiwork.sim.pool import Floats

_DONE, _FAILED = b"+", b"-"


def portable(spec: EnvSpec) -> bool:
    """Whether another process can rebuild the environment from its spec's JSON."""
    if not isinstance(spec.entry_point, str) or spec.entry_point.startswith("__main__"):
        return False
    try:
        return EnvSpec.from_json(spec.to_json()) == spec
    except (TypeError, ValueError):
        return False


class GroupProcess(Process):
    def __init__(self, spec: EnvSpec, count: int, reply_size: int) -> None:
        super().__init__(f"{__name__}:_serve", spec.to_json(), count)
        self._id, self._shape = spec.id, (count, reply_size)

    def receive(self) -> Floats:
        size = 8 * self._shape[0] * self._shape[1]
        if (status := self.replies.read(1)) == _FAILED:
            raise HandiworkError(json.loads(self.replies.readline()))
        if status != _DONE or len(replies := self.replies.read(size)) != size:
            raise HandiworkError(f"a process that was stepping {self._id} has died")
        return np.frombuffer(replies).reshape(self._shape)


def _serve(requests: IO[bytes], replies: IO[bytes], spec: str, count: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler signals all; the parent must save
    with suppress(PipeClosedError), replies:
        try:
            with closing(Group(EnvSpec.from_json(spec), count)) as group:
                size = 8 * count * group.command_size
                while len(commands := requests.read(size)) == size:
                    rows = group.run(np.frombuffer(commands).reshape(count, -1))
                    replies.write(_DONE + rows.tobytes())
                    replies.flush()
        except HandiworkError as error:
            replies.write(_FAILED + json.dumps(str(error)).encode() + b"\n")
