"""The server for Kinitro's clients. It keeps one client from harming the others."""

import asyncio
import gc
import logging
import select
import socket
from contextlib import suppress

import capnp

from handiwork.policy.agent import RLAgent
from handiwork.serve import listening
from handiwork.serve.handler import Handler
from handiwork.serve.listening import MAX_CONNECTIONS
from handiwork.wire import messages
from handiwork.wire.addresses import address

_POLL_SECONDS = 0.1
_log = logging.getLogger(__name__)


def serve(agent: RLAgent, host: str, port: int, reads_task: bool = True) -> None:
    """Answer until SIGTERM or Ctrl-C. Each connection acts with its own copy of ``agent``.

    ``reads_task`` uses the task's name, which only our own client sends.
    """
    listening.warm_up(agent)
    with listening.listen(host, port) as listener:
        gc.freeze()  # a full collection would otherwise hold every client up
        asyncio.run(capnp.run(_Server(agent, reads_task).run(listener)))


class _Server:
    def __init__(self, agent: RLAgent, reads_task: bool) -> None:
        self._agent, self._reads_task = agent, reads_task
        self._clients: dict[socket.socket, asyncio.Task[None]] = {}
        self._free = set(range(MAX_CONNECTIONS))

    async def run(self, listener: socket.socket) -> None:
        loop, stopping = asyncio.get_running_loop(), listening.stop_signal()
        # pycapnp reports here, with a traceback, each refusal whose client has already left.
        loop.set_exception_handler(lambda _, context: _log.debug("%s", context["message"]))
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(c) for c in (self._accept(listener), self._drop_stalled())]
            print(f"Listening on {address('capnp', *listener.getsockname()[:2])}", flush=True)
            await stopping.wait()
            for task in tasks:
                task.cancel()
        for client in self._clients:
            _disconnect(client)
        with suppress(TimeoutError):  # no connection may keep the server from stopping
            ending = asyncio.gather(*self._clients.values(), return_exceptions=True)
            await asyncio.wait_for(ending, listening.SHUTDOWN_SECONDS)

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
        self._free.remove(place := min(self._free))
        try:
            # Frees the place of a machine that vanished.
            client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            agent = listening.own_copy(self._agent, place)
            stream = await capnp.AsyncIoStream.create_connection(sock=client)
            handler = Handler(agent, peer, self._reads_task)
            server = capnp.TwoPartyServer(stream, handler, messages.MAX_MESSAGE_WORDS)
            await server.on_disconnect()
            stream.close()
        except OSError:
            client.close()
        finally:
            del self._clients[client]
            self._free.add(place)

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
