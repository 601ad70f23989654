"""A WebSocket client whose calls each have a time limit."""

import logging
import socket
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Timer

from websockets.exceptions import ConnectionClosed, InvalidHandshake
from websockets.frames import CloseCode
from websockets.sync.client import connect

from handiwork.errors import HandiworkError
from handiwork.wire import MAX_MESSAGE_BYTES, failures
from handiwork.wire.addresses import address

_CONNECT_SECONDS = 10.0
# The library logs, with a traceback, the faults that are reported here in a sentence.
QUIET = logging.Logger(__name__, logging.CRITICAL)


class Connection:
    """Its errors complete "the server ...". After one, it is closed."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self._timeout, stack = timeout, ExitStack()
        try:
            self._socket = socket.create_connection((host, port), min(timeout, _CONNECT_SECONDS))
        except (OSError, UnicodeError) as error:
            fault = error if isinstance(error, OSError) else OSError("that is no host's name")
            raise HandiworkError(failures.unreachable(fault)) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._socket.settimeout(None)
        stack.enter_context(self._socket)
        self._close = weakref.finalize(self, stack.close)
        with self._limited():
            # No pings: a server cannot answer them while its model thinks.
            opening = connect(
                address("ws", host, port),
                sock=self._socket,
                compression=None,
                open_timeout=min(timeout, _CONNECT_SECONDS),
                ping_interval=None,
                close_timeout=1.0,
                max_size=MAX_MESSAGE_BYTES,
                logger=QUIET,
            )
            self._websocket = stack.enter_context(opening)

    @property
    def closed(self) -> bool:
        return not self._close.alive

    def call(self, message: bytes | str | None) -> bytes | str:
        """Send the message, if there is one, and return the next that arrives."""
        with self._limited():
            if message is not None:
                self._websocket.send(message)
            return self._websocket.recv()

    def close(self) -> None:
        self._close()

    @contextmanager
    def _limited(self) -> Iterator[None]:
        """Sending has no time limit of its own, and blocks if the server has stopped reading."""
        late = Event()

        def cut() -> None:
            late.set()
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

        timer = Timer(self._timeout, cut)
        timer.start()
        try:
            yield
        except BaseException as error:  # on Ctrl-C too: the reply would be taken for the next one
            reason = failures.late(self._timeout) if late.is_set() else _explained(error)
            cut()
            self.close()
            if not isinstance(error, Exception):
                raise
            raise HandiworkError(reason) from None
        finally:
            timer.cancel()


def _explained(error: BaseException) -> str:
    if isinstance(error, InvalidHandshake | TimeoutError):
        return f"did not accept a WebSocket connection ({failures.last_line(str(error))})"
    if isinstance(error, ConnectionClosed):
        if error.rcvd and error.rcvd.code == CloseCode.MESSAGE_TOO_BIG and error.rcvd_then_sent:
            return "closed the connection, because the request is over its size limit"
        if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
            return f"sent a message of over {MAX_MESSAGE_BYTES // 2**20} MiB"
    return "closed the connection; its log may say why"
