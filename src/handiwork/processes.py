"""Running one of our functions in several fresh processes. Jobs and replies travel as JSON."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, suppress
from importlib import import_module
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any

from handiwork.errors import HandiworkError, InputError


class WorkerDiedError(HandiworkError):
    """A process crashed, or raised something other than our own errors."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"a worker process died: {reason}")
        self.reason = reason


def in_processes(
    function: str,
    jobs: Sequence[Any],
    processes: int,
    environment: Mapping[str, str] | None = None,
    waiting: Callable[[], None] = lambda: None,
) -> Generator[tuple[int, Any], None, None]:
    """Yield each job's index and result, as they finish. Closing the iterator ends the workers.

    ``function`` is ``module:name``, and ``environment`` is added to the workers' variables.
    ``waiting`` is called twice a second while nothing finishes, and may raise to give up.
    """
    queued = iter(enumerate(jobs))
    replies: SimpleQueue[tuple[subprocess.Popen[bytes], IO[bytes], bytes]] = SimpleQueue()

    def feed(worker: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        def listen() -> None:
            assert worker.stdout
            with suppress(ValueError):  # closed meanwhile
                replies.put((worker, log, worker.stdout.readline()))

        if (job := next(queued, None)) is not None:
            assert worker.stdin
            with suppress(BrokenPipeError):  # its empty reply then says why
                worker.stdin.write(json.dumps(job).encode() + b"\n")
            Thread(target=listen, daemon=True).start()

    def next_reply() -> tuple[subprocess.Popen[bytes], IO[bytes], bytes]:
        while True:
            with suppress(Empty):
                return replies.get(timeout=0.5)
            waiting()

    with ExitStack() as stack:
        for _ in range(min(processes, len(jobs))):
            log: IO[bytes] = stack.enter_context(tempfile.TemporaryFile())
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *function.split(":"), json.dumps(sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(environment or {})},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
            stack.enter_context(worker)
            stack.callback(worker.kill)
            feed(worker, log)
        for _ in jobs:
            worker, log, line = next_reply()
            if not line.endswith(b"\n"):
                status = worker.wait()
                log.seek(0)
                last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise WorkerDiedError(last or f"exit status {status}")
            index, result, error, bad_input = json.loads(line)
            if error:
                raise (InputError if bad_input else HandiworkError)(error)
            feed(worker, log)
            yield index, result


def _serve(module: str, name: str, path: str) -> None:
    sys.path[:] = json.loads(path)
    lines: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        """The input ends when the parent does, however it does, and no job should outlive that."""
        with os.fdopen(os.dup(0), "rb") as jobs:
            for line in jobs:
                lines.put(line)
        os._exit(0)

    Thread(target=listen, daemon=True).start()
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)  # what a library prints must stay out of the replies
        function = getattr(import_module(module), name)
        while True:
            index, job = json.loads(lines.get())
            try:
                reply = [index, function(job), None, False]
            except HandiworkError as error:
                reply = [index, None, str(error), isinstance(error, InputError)]
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
