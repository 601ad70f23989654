"""Running our functions in fresh Python processes, which talk to their parent through pipes."""

import gc
import json
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from io import BufferedReader
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, cast

from handiwork.errors import HandiworkError, InputError

# The parent's path comes first, so that the child finds the same copy of this package.
_START = (
    "import json, sys; sys.path[:], *call = json.loads(sys.argv[1]); "
    f"from {__name__} import _main; _main(*call)"
)
# What writing to a dead process raises. Windows gives EINVAL, which has no class of its own.
PipeClosedError = OSError if sys.platform == "win32" else BrokenPipeError
_inputs: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


def _close_inputs() -> None:
    """A child ends when its input does, so a fork of its parent must not hold that open."""
    for pipe in _inputs:
        pipe.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inputs)


class WorkerDiedError(HandiworkError):
    """A process crashed, or raised something other than our own errors."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"a worker process died: {reason}")
        self.reason = reason


class Process:
    """A child that calls ``function(requests, replies, *arguments)``, with a pipe each way.

    ``function`` is ``module:name``, and the arguments travel as JSON. ``requests`` ends when the
    parent closes it or dies, and the function should then return.
    """

    def __init__(
        self,
        function: str,
        *arguments: Any,
        stderr: IO[bytes] | int | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, json.dumps([sys.path, function, *arguments])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            bufsize=0,  # so that closing a pipe never waits for another thread
            env={**os.environ, **(environment or {})},
            # Ctrl-C is the parent's to handle. Windows ignores the first, and has the second.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._requests, self._output = cast(Any, (self._process.stdin, self._process.stdout))
        self.replies: IO[bytes] = BufferedReader(self._output)
        _inputs.add(self._requests)

    def send(self, request: bytes) -> None:
        with suppress(PipeClosedError):  # the missing reply then shows that it died
            while request:
                request = request[self._requests.write(request) :]

    def close(self, timeout: float = 2.0) -> int:
        """Give it ``timeout`` seconds to end by itself, then kill it. Return its exit status."""
        self._requests.close()
        self._output.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        self._process.kill()
        return self._process.wait()


class Worker:
    """A process that calls ``function``, a ``module:name``, on one JSON job after another."""

    def __init__(self, function: str, environment: Mapping[str, str] | None = None) -> None:
        stack, variables = ExitStack(), {"OPENBLAS_NUM_THREADS": "1", **(environment or {})}
        self._log: IO[bytes] = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = Process(
            f"{__name__}:_run_jobs", function, stderr=self._log, environment=variables
        )
        stack.callback(self._process.close, timeout=0)
        self.close = weakref.finalize(self, stack.close)

    def ask(self, job: Any) -> Any:
        self._process.send(json.dumps(job).encode() + b"\n")
        if not (line := self._process.replies.readline()).endswith(b"\n"):
            status = self._process.close()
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


def _main(function: str, *arguments: Any) -> None:
    gc.set_threshold(100_000)  # importing makes many objects, and next to no garbage
    # The replies end only when the process does, so any traceback is written by then.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", closefd=False)
    # On Windows, loading SciPy inspects standard input, and waits for any thread that reads it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a library prints must stay out of the replies
    resolve_name(function)(requests, replies, *arguments)


def _run_jobs(requests: IO[bytes], replies: IO[bytes], name: str) -> None:
    lines: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        """No job outlives the parent, however that ends."""
        for line in requests:
            lines.put(line)
        os._exit(0)

    Thread(target=listen, daemon=True).start()
    function = resolve_name(name)
    while True:
        job = json.loads(lines.get())
        try:
            reply = [function(job), None, False]
        except HandiworkError as error:
            reply = [None, str(error), isinstance(error, InputError)]
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.flush()


def total_memory() -> int:
    import psutil

    return psutil.virtual_memory().total
