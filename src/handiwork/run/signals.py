"""Ctrl-C and SIGTERM as a request to stop, which a run honours within seconds."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

GRACE_SECONDS = 4.0  # for a round of training to end, so that it can be saved
_STUCK_SECONDS = 8.0  # then compiled code has kept Python from handling the signal
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_uninterruptible = threading.Event()  # a checkpoint is being written
_cut_short = threading.Event()  # so JAX's own threads may still be computing


class Interrupted(BaseException):
    """Leaves a block of `StopRequest.interruptible`, past any ``except Exception``."""


class StopRequest:
    """True once a signal has come. Outside `interruptible`, the work in hand goes on."""

    def __init__(self) -> None:
        self.number: int | None = None
        self._grace: float | None = None
        self._timer: threading.Timer | None = None
        self._overdue = False

    def __bool__(self) -> bool:
        return self.number is not None

    @contextmanager
    def interruptible(self, grace: float) -> Iterator[None]:
        """Raise `Interrupted` in the block if it still runs ``grace`` seconds after a signal."""
        try:
            self._grace = grace
            _uninterruptible.clear()
            if self:
                raise Interrupted
            yield
        except (Interrupted, KeyboardInterrupt):
            _cut_short.set()
            raise
        finally:
            self._grace = None
            _uninterruptible.set()
            if self._timer:
                self._timer.cancel()
                self._timer.join()  # its signal must not outlive our handler

    def note(self, number: int, frame: FrameType | None) -> None:
        if self and number == signal.SIGINT:
            raise KeyboardInterrupt
        first, self.number = not self, self.number or number
        if self._grace == 0 or (self._grace and self._overdue):
            self._grace = None
            raise Interrupted
        if self._grace and first:
            self._timer = threading.Timer(self._grace, self._expire)
            self._timer.start()

    def _expire(self) -> None:
        """Only a signal makes the main thread raise, and ends any wait that it is in."""
        self._overdue = True
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Note signals, and act on the first when the block has ended.

    A second Ctrl-C interrupts at once.
    """
    request = StopRequest()
    numbers = _SIGNALS if _on_main_thread() else ()
    before = {number: signal.signal(number, request.note) for number in numbers}
    try:
        _uninterruptible.set()
        yield request
    finally:
        _uninterruptible.clear()
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if request:
        raise KeyboardInterrupt if request.number == signal.SIGINT else SystemExit(1)


@contextmanager
def exiting_if_stuck(*numbers: int) -> Iterator[None]:
    """End the process if the block goes on for long after one of these signals.

    Python handles a signal only between calls into compiled code, and one update in JAX can
    take minutes. Every file is written atomically, so ending there damages nothing.
    """
    if not _on_main_thread():
        yield
        return
    heard, told = socket.socketpair()
    told.setblocking(False)
    left = threading.Event()

    def watch() -> None:
        while (received := heard.recv(1)) and received[0] not in numbers:
            pass
        free_since = time.monotonic()
        while received and not left.wait(0.1):
            if _uninterruptible.is_set():
                free_since = time.monotonic()
            elif time.monotonic() - free_since > _STUCK_SECONDS:
                cursor = "\x1b[?25h\n" * sys.stderr.isatty()  # which the progress bar hides
                os.write(2, f"{cursor}handiwork: stopped; --resume goes on\n".encode())
                os._exit(1)

    with heard, told:
        (watcher := threading.Thread(target=watch, daemon=True)).start()
        # Someone else's, such as an outer block's or an event loop's, stays in place.
        if (other := signal.set_wakeup_fd(told.fileno())) != -1:
            signal.set_wakeup_fd(other)
        try:
            yield
        finally:
            left.set()
            signal.set_wakeup_fd(other)
            told.shutdown(socket.SHUT_WR)
            watcher.join()


def exit_if_cut_short() -> None:
    """End the process without Python's shutdown, which crashes under a computation in JAX."""
    if _cut_short.is_set():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def _on_main_thread() -> bool:
    """Only it may set handlers."""
    return threading.current_thread() is threading.main_thread()
