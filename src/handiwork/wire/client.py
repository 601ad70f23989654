"""Blocking calls to an agent, each with a time limit.

Cap'n Proto allows one event loop per thread, and its objects must stay on that thread. So each
connection has a thread of its own, and only plain values and fresh errors leave it.
"""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread, current_thread
from typing import Any

import capnp
from numpy.typing import NDArray

from handiwork.errors import HandiworkError, InputError
from handiwork.files import Arrays
from handiwork.wire import failures, messages
from handiwork.wire.addresses import address

Call = Callable[[Any], Awaitable[Any]]  # given the agent's capability


class RefusedError(HandiworkError):
    """The agent answered with an error; the connection still works."""


class Connection:
    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.name = f"the agent at {address('capnp', host, port)}"
        self._timeout, self._lock = timeout, Lock()
        self._loop = loop = asyncio.new_event_loop()
        self._calls: asyncio.Queue[Call | None] = asyncio.Queue()
        self._replies: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()
        work = _work(host, port, timeout, self._calls, self._replies)
        thread = Thread(target=loop.run_until_complete, args=(work,), daemon=True)
        thread.start()
        self._close = weakref.finalize(self, _stop, loop, self._calls, thread)
        try:
            with suppress(RefusedError):  # any answer shows that the protocol is spoken
                self._call(_ping)
        except HandiworkError as error:
            raise InputError(str(error)) from None

    def reset(self) -> None:
        self._call(_reset)

    def act(self, obs: NDArray[Any] | Arrays, version: int, task: str) -> NDArray[Any]:
        async def call(agent: Any) -> NDArray[Any]:
            request = agent.act_request()
            messages.write_observation(request.obs, obs, version)
            request.task = task
            response = await request.send()
            try:
                return messages.read_tensor(response.action)
            except messages.MALFORMED:
                raise InputError("it is not a Tensor") from None

        return self._call(call)

    def _call(self, call: Call) -> Any:
        with self._lock:
            if not self._close.alive:
                raise HandiworkError(f"the connection to {self.name} has ended; load it again")
            try:
                self._loop.call_soon_threadsafe(self._calls.put_nowait, call)
                result, error = self._replies.get()
            except KeyboardInterrupt:
                self._close()  # the late reply would be taken for the next call's
                raise
            if error is None:
                return result
            if isinstance(error, RefusedError):
                raise error
            self._close()
            raise HandiworkError(f"{self.name} {error}")


async def _ping(agent: Any) -> None:
    await agent.ping("ping")


async def _reset(agent: Any) -> None:
    await agent.reset()


async def _work(
    host: str,
    port: int,
    timeout: float,
    calls: asyncio.Queue[Call | None],
    replies: SimpleQueue[tuple[Any, Exception | None]],
) -> None:
    async with capnp.kj_loop():
        agent = None
        while call := await calls.get():
            try:
                async with asyncio.timeout(timeout):
                    if agent is None:
                        stream = await capnp.AsyncIoStream.create_connection(host, port)
                        client = capnp.TwoPartyClient(stream, messages.MAX_MESSAGE_WORDS)
                        agent = client.bootstrap().cast_as(messages.SCHEMA.Agent)
                    replies.put((await call(agent), None))
            except Exception as error:
                replies.put((None, _explained(error, timeout)))
                error.__traceback__ = error.__context__ = error.__cause__ = None  # frees it here
        agent = client = stream = None


def _explained(error: Exception, timeout: float) -> Exception:
    """An error whose text completes "the agent ...", or a `RefusedError` with the agent's own."""
    if isinstance(error, TimeoutError):
        return Exception(failures.late(timeout))
    if isinstance(error, OSError):
        return Exception(failures.unreachable(error))
    if isinstance(error, InputError):
        return Exception(f"sent a bad action: {error}")
    if not isinstance(error, capnp.KjException):
        return Exception(f"cannot be called: {error}")
    _, remote, reason = error.description.rpartition("remote exception: ")
    if not remote or error.type == "DISCONNECTED":
        return Exception("closed the connection, or does not speak the protocol")
    return RefusedError(failures.last_line(reason))


def _stop(
    loop: asyncio.AbstractEventLoop, calls: asyncio.Queue[Call | None], thread: Thread
) -> None:
    loop.call_soon_threadsafe(calls.put_nowait, None)
    if thread is not current_thread():  # the garbage collector runs on any thread
        thread.join(1.0)
        if not thread.is_alive():
            loop.close()
