"""TensorBoard's server, in a child process that ends when its parent does, even by ``kill -9``."""

import logging
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

HOST = "127.0.0.1"
_PORTS_TRIED = 20


class Server:
    """Starts at once, and loads while the caller does other things."""

    def __init__(self, folder: Path, port: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__, folder.resolve(), str(port)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )

    def address(self) -> str | None:
        """Wait until it listens. If it fails, warn: training matters more than its view."""
        assert self._process.stdout
        line = self._process.stdout.readline().strip()
        if line.startswith("http://"):
            return line
        logging.getLogger(__name__).warning("TensorBoard did not start: %s", line or "it crashed")
        return None

    def close(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=2)
        self._process.kill()
        self._process.wait()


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


if __name__ == "__main__":
    try:
        print(_launch(sys.argv[1], int(sys.argv[2])), flush=True)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
    else:
        sys.stdin.read()  # returns when the parent closes the pipe or dies
    os._exit(0)  # without waiting for the server's threads
