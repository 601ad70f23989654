"""The policy server: it accepts connections, and keeps one client from harming the others."""

import asyncio
import copy
import errno
import gc
import logging
import select
import signal
import socket
from contextlib import suppress

import capnp

from handiwork.errors import InputError, check_integer
from handiwork.policy.agent import RLAgent
from handiwork.serve.handler import Handler
from handiwork.wire import messages

MAX_CONNECTIONS = 200  # within the 256 open files that some systems allow
_POLL_SECONDS = 0.1
_SHUTDOWN_SECONDS = 2.0
_log = logging.getLogger(__name__)


def serve(agent: RLAgent, host: str, port: int, reads_task: bool = True) -> None:
    """Answer until SIGTERM or Ctrl-C. Each connection acts with its own copy of ``agent``.

    ``reads_task`` uses the task's name, which only our own client sends.
    """
    policy = agent.policy
    policy.act(policy.blank_observation(), agent.task or policy.tasks[0])  # a warm-up call
    with _listen(host, port) as listener:
        gc.freeze()  # a full collection would otherwise hold every client up
        asyncio.run(capnp.run(_Server(agent, reads_task).run(listener)))


def _listen(host: str, port: int) -> socket.socket:
    port = check_integer("port", port, 0, 65535)
    host = "0.0.0.0" if host.strip() == "*" else host.strip().strip("[]")
    try:
        # IPv4 first, so that localhost is what most clients mean by it.
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family, backlog=MAX_CONNECTIONS)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        if code in (errno.EADDRINUSE, errno.EACCES):
            state = "taken" if code == errno.EADDRINUSE else "reserved"
            raise InputError(
                f"port {port} is {state} on {host}; name another, or --port 0 for a free one"
            ) from None
        raise InputError(
            f"{host!r} is not an address of this machine; 127.0.0.1 serves the machine itself, "
            "and 0.0.0.0 every network"
        ) from None
    listener.setblocking(False)
    return listener


class _Server:
    def __init__(self, agent: RLAgent, reads_task: bool) -> None:
        self._agent, self._reads_task = agent, reads_task
        self._clients: dict[socket.socket, asyncio.Task[None]] = {}

    async def run(self, listener: socket.socket) -> None:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        # pycapnp reports here, with a traceback, each refusal whose client has already left.
        loop.set_exception_handler(lambda _, context: _log.debug("%s", context["message"]))
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(c) for c in (self._accept(listener), self._drop_stalled())]
            print(f"Listening on {messages.address(*listener.getsockname()[:2])}", flush=True)
            await stopping.wait()
            for task in tasks:
                task.cancel()
        for client in self._clients:
            _disconnect(client)
        with suppress(TimeoutError):  # no connection may keep the server from stopping
            ending = asyncio.gather(*self._clients.values(), return_exceptions=True)
            await asyncio.wait_for(ending, _SHUTDOWN_SECONDS)

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                client, (host, port, *_) = await asyncio.get_running_loop().sock_accept(listener)
            except OSError as error:  # such as too many open files
                _log.warning("cannot accept a connection: %s", error.strerror)
                await asyncio.sleep(_POLL_SECONDS)
                continue
            if len(self._clients) < MAX_CONNECTIONS:
                self._clients[client] = asyncio.create_task(self._handle(client, f"{host}:{port}"))
            else:
                _log.warning("turned %s away: the limit is %d connections", host, MAX_CONNECTIONS)
                client.close()
            await asyncio.sleep(0)  # a flood of connections must leave turns for the calls

    async def _handle(self, client: socket.socket, peer: str) -> None:
        try:
            # Frees the place of a machine that vanished.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            agent = copy.copy(self._agent)
            agent.reset()
            stream = await capnp.AsyncIoStream.create_connection(sock=client)
            handler = Handler(agent, peer, self._reads_task)
            server = capnp.TwoPartyServer(stream, handler, messages.MAX_MESSAGE_WORDS)
            await server.on_disconnect()
            stream.close()
        except OSError:
            client.close()
        finally:
            del self._clients[client]

    async def _drop_stalled(self) -> None:
        """Drop clients that call and never read, whose replies would pile up without end."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if clients := [client for client in self._clients if client.fileno() >= 0]:
                for client in set(clients).difference(select.select([], clients, [], 0)[1]):
                    _disconnect(client)


def _disconnect(client: socket.socket) -> None:
    with suppress(OSError):
        client.shutdown(socket.SHUT_RDWR)
