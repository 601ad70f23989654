"""Policies behind a WebSocket: ``openpi://HOST:PORT`` and ``evo1://HOST:PORT``.

Both wires take one observation in a request, and answer with a chunk of actions.
"""

import json
import reprlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np

from handiwork.errors import HandiworkError, InputError
from handiwork.policy.function import Batch, FunctionPolicy, as_array
from handiwork.policy.interface import Images
from handiwork.settings import Positive, Settings
from handiwork.sim.suites import ACTION_SIZE
from handiwork.wire import failures, openpi
from handiwork.wire.addresses import address, read_address, scheme_of
from handiwork.wire.websocket import Connection

_EVO1_ACTION_SIZE = 24
_DIGITS = np.array([list(b"%3d" % value) for value in range(256)], np.uint8)


@dataclass(frozen=True)
class _Options(Settings):
    timeout: Annotated[float, Positive(3600.0)] = 300.0  # a first call may compile the model


class ServedPolicy(FunctionPolicy):
    bad_answer = HandiworkError

    def __init__(self, text: str) -> None:
        scheme, (host, port, options) = str(scheme_of(text)), read_address(text, _Options)
        name = address(scheme, host, port)
        try:
            client = {"openpi": _OpenPI, "evo1": _Evo1}[scheme](host, port, options.timeout)
        except HandiworkError as error:
            raise InputError(f"the server at {name} {error}") from None
        super().__init__(client, name)

    def _ask(self, batch: Batch) -> Any:
        try:
            return self._function(batch)
        except HandiworkError as error:
            raise type(error)(f"the server {error}") from None


class _Client(ABC):
    """Its errors complete "the server ...". The call after a failed one connects anew."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self._where = host, port, timeout
        self._connect()

    def __call__(self, batch: Batch) -> list[Any]:
        if self._connection.closed:
            self._connect()
        rows = range(len(batch["state"]))
        return [self._ask({key: values[row] for key, values in batch.items()}) for row in rows]

    def _connect(self) -> None:
        self._connection = Connection(*self._where)

    @abstractmethod
    def _ask(self, row: Batch) -> Any:
        """The actions for one row of a batch."""


class _OpenPI(_Client):
    def _connect(self) -> None:
        super()._connect()
        self._ours = self._call(None).get("server") == openpi.OURS["server"]

    def _ask(self, row: Batch) -> Any:
        request = {openpi.STATE_KEY: row["state"], openpi.PROMPT_KEY: row["prompt"]}
        if "image" in row:
            request[openpi.IMAGE_KEY] = row["image"]
        if self._ours:
            request |= {key: row[key] for key in openpi.OUR_KEYS}
        try:
            reply = self._call(openpi.pack(request))
        except HandiworkError as error:
            hint = "; it was sent no image, which needs a --protocol with a camera"
            blind = "image" not in row and openpi.IMAGE_KEY in str(error)
            raise HandiworkError(f"{error}{hint * blind}") from None
        if openpi.ACTIONS_KEY not in reply:
            keys = reprlib.repr(list(reply))
            raise HandiworkError(f"sent no key {openpi.ACTIONS_KEY!r}, only {keys}")
        return reply[openpi.ACTIONS_KEY]

    def _call(self, request: bytes | None) -> dict[Any, Any]:
        if isinstance(reply := self._connection.call(request), str):
            self._connection.close()  # as openpi's own server does after an error
            raise HandiworkError(f"sent an error: {failures.last_line(reply)}")
        try:
            return openpi.unpack(reply)
        except InputError as error:
            raise HandiworkError(f"sent a bad message: {error}") from None


class _Evo1(_Client):
    def _ask(self, row: Batch) -> Any:
        if "image" not in row:
            raise InputError("needs frames; give a protocol with a camera, as in --protocol evo1")
        image = _as_json(row["image"][..., ::-1])  # BGR
        blank = _blank(row["image"].shape)  # for the two cameras that Meta-World lacks
        rest = {
            "state": row["state"].astype(np.float32).tolist(),
            "prompt": row["prompt"],
            "image_mask": [1, 0, 0],
            "action_mask": [1] * ACTION_SIZE + [0] * (_EVO1_ACTION_SIZE - ACTION_SIZE),
        }
        request = f'{{"image":[{image},{blank},{blank}],{json.dumps(rest)[1:]}'
        reply = self._connection.call(request)
        try:
            actions = as_array(json.loads(reply))
        except (ValueError, RecursionError):
            actions = None
        if actions is None or actions.ndim != 2:
            raise HandiworkError(f"sent {reprlib.repr(reply)}, not a JSON array of actions")
        return actions[:, :ACTION_SIZE]


def _as_json(image: Images) -> str:
    """With each number padded to three places. `json` would take longer than most models think."""
    text = np.tile(np.frombuffer(b"[  0,  0,  0],", np.uint8), (*image.shape[:2], 1))
    for channel in range(3):
        text[..., 1 + 4 * channel : 4 + 4 * channel] = _DIGITS[image[..., channel]]
    return "[" + ",".join(f"[{row.tobytes()[:-1].decode()}]" for row in text) + "]"


@cache
def _blank(shape: tuple[int, ...]) -> str:
    return _as_json(np.zeros(shape, np.uint8)).replace(" ", "")
