"""TensorBoard's server, in a child process that ends when its parent does, even by ``kill -9``."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from typing import IO

from handiwork.processes import Process

HOST = "127.0.0.1"
_PORTS_TRIED = 20


class Server(Process):
    """Starts at once, and loads while the caller does other things."""

    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(f"{__name__}:_serve", str(folder.resolve()), port, stderr=DEVNULL)

    def address(self) -> str | None:
        """Wait until it listens. If it fails, warn: training matters more than its view."""
        line = self.replies.readline().decode().strip()
        if line.startswith("http://"):
            return line
        logging.getLogger(__name__).warning("TensorBoard did not start: %s", line or "it crashed")
        return None


def _launch(folder: str, port: int) -> str:
    """Listen on ``port``, one of the next few, or any that is free."""
    from tensorboard import program

    board = program.TensorBoard()
    for candidate in range(port, min(port + _PORTS_TRIED, 2**16) if port else 0):
        with suppress(program.TensorBoardServerException):
            board.configure(logdir=folder, host=HOST, port=candidate)
            return board.launch()
    board.configure(logdir=folder, host=HOST, port=0)
    return board.launch()


def _serve(requests: IO[bytes], replies: IO[bytes], folder: str, port: int) -> None:
    try:
        line = _launch(folder, port)
    except Exception as error:
        line = f"{type(error).__name__}: {error}"
    replies.write(f"{line}\n".encode())
    replies.flush()
    requests.read()  # returns when the parent closes the pipe or dies
    os._exit(0)  # without waiting for the server's threads
