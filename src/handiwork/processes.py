"""Running one of our functions in fresh processes. Jobs and replies travel as JSON."""

import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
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


class Worker:
    """A process that calls ``function``, which is ``module:name``, on one job after another."""

    def __init__(self, function: str, environment: Mapping[str, str] | None = None) -> None:
        stack = ExitStack()
        self._log: IO[bytes] = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *function.split(":"), json.dumps(sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **(environment or {})},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        stack.enter_context(self._process)
        stack.callback(self._process.kill)
        self.close = weakref.finalize(self, stack.close)

    def ask(self, job: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):  # its empty reply then says why
            self._process.stdin.write(json.dumps(job).encode() + b"\n")
        if not (line := self._process.stdout.readline()).endswith(b"\n"):
            status = self._process.wait()
            self._log.seek(0)
            last = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise WorkerDiedError(last or f"exit status {status}")
        result, error, bad_input = json.loads(line)
        if error:
            raise (InputError if bad_input else HandiworkError)(error)
        return result


def in_processes(
    function: str,
    jobs: Sequence[Any],
    processes: int,
    environment: Mapping[str, str] | None = None,
    waiting: Callable[[], None] = lambda: None,
) -> Generator[tuple[int, Any], None, None]:
    """Yield each job's index and result, as they finish. Closing the iterator ends the workers.

    ``environment`` is added to the workers' variables. ``waiting`` is called twice a second while
    nothing finishes, and may raise to give up.
    """
    queued = iter(enumerate(jobs))
    replies: SimpleQueue[tuple[Worker, int, Any, Exception | None]] = SimpleQueue()

    def ask(worker: Worker, index: int, job: Any) -> None:
        try:
            replies.put((worker, index, worker.ask(job), None))
        except Exception as error:
            replies.put((worker, index, None, error))

    def feed(worker: Worker) -> None:
        if (job := next(queued, None)) is not None:
            Thread(target=ask, args=(worker, *job), daemon=True).start()

    def next_reply() -> tuple[Worker, int, Any, Exception | None]:
        while True:
            with suppress(Empty):
                return replies.get(timeout=0.5)
            waiting()

    with ExitStack() as stack:
        for _ in range(min(processes, len(jobs))):
            feed(stack.enter_context(closing(Worker(function, environment))))
        for _ in jobs:
            worker, index, result, error = next_reply()
            if error:
                raise error
            feed(worker)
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
            job = json.loads(lines.get())
            try:
                reply = [function(job), None, False]
            except HandiworkError as error:
                reply = [None, str(error), isinstance(error, InputError)]
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
