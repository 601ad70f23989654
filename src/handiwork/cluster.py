"""Joining a Dask cluster, or starting one here, and checking that it runs this release."""

import logging
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from threading import Thread
from typing import Any

from handiwork.errors import HandiworkError, InputError
from handiwork.extras import require

_CONNECT_SECONDS = 4
_log = logging.getLogger(__name__)


class Cluster:
    """A Dask client whose workers, those that join later too, are checked before use."""

    def __init__(self, client: Any, name: str) -> None:
        self.client, self._name = client, name
        self._checked: set[str] = set()
        self._waiting = False
        try:
            theirs = self.ask(client.run_on_scheduler, version, "handiwork")
        except ImportError:
            theirs = None
        check_version("the scheduler", theirs, version("handiwork"))
        self.workers()

    def ask(self, call: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Make a call that needs the scheduler. Dask's own can wait for ever once that is gone."""
        answer = _begun(partial(call, *arguments, **options))
        while self.client.status == "running":
            if wait([answer], timeout=0.2).done:
                error = answer.exception()
                if isinstance(error, OSError) or (error and self.client.status != "running"):
                    break
                return answer.result()
        raise HandiworkError(f"lost the connection to {self._name}")

    def workers(self) -> dict[str, int]:
        """Each worker's threads, by its address. None is no fault: they may be in a queue."""
        threads = self.ask(self.client.nthreads)
        if new := list(threads.keys() - self._checked):
            replies = self.ask(
                self.client.run, version, "handiwork", workers=new, on_error="return"
            )
            for worker, reply in replies.items():
                if not isinstance(reply, OSError):  # it has left meanwhile
                    theirs = reply if isinstance(reply, str) else None
                    check_version(f"the worker {worker}", theirs, version("handiwork"))
                    self._checked.add(worker)
        if not threads and not self._waiting:
            _log.warning("%s has no workers; waiting for one", self._name)
        self._waiting = not threads
        return threads

    def wait_for_workers(self) -> dict[str, int]:
        while not (workers := self.workers()):
            time.sleep(0.5)
        return workers

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of large arguments
            return self.ask(self.client.submit, function, *arguments, pure=False, **options)

    def gather(
        self, function: Callable[..., bytes], jobs: Iterable[tuple[str, Any]]
    ) -> list[bytes]:
        """Call ``function`` with each job's arguments, on the worker it names or another."""
        futures = [
            self.submit(function, *arguments, workers=[worker], allow_other_workers=True)
            for worker, arguments in jobs
        ]
        try:
            return self.ask(self.client.gather, futures)
        except HandiworkError:
            raise
        except Exception as error:
            raise HandiworkError(f"a worker failed: {error!r}") from None


class OtherVersionError(InputError):
    """A machine of the cluster runs another release."""


def check_version(who: str, theirs: str | None, ours: str) -> None:
    if theirs != ours:
        has = f"handiwork {theirs}" if theirs else "no handiwork"
        raise OtherVersionError(
            f"{who} has {has}, and this command {ours}; install the same version on the "
            "scheduler and every worker"
        )


@contextmanager
def joined(address: str) -> Iterator[Cluster]:
    """The cluster whose scheduler is at ``address``."""
    require("dask", "--scheduler")
    from distributed import Client

    address = address.strip()
    with _quiet(), ExitStack() as stack:
        try:
            # Dask's limit leaves out the handshake, which another kind of server never answers.
            connect = partial(Client, address, timeout=_CONNECT_SECONDS, set_as_default=False)
            client = _begun(connect).result(timeout=1.5 * _CONNECT_SECONDS)
        except (OSError, ValueError, RuntimeError, TypeError, OverflowError) as error:
            cause = "none answers there" if isinstance(error, OSError) else error
            raise InputError(
                f"cannot reach a Dask scheduler at {address!r}: {cause}. Give the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786"
            ) from None
        stack.callback(client.close)
        yield Cluster(client, f"the scheduler at {address}")


@contextmanager
def local(workers: int) -> Iterator[Cluster]:
    """Workers on threads of this process, for jobs that start their own. No port takes jobs."""
    import dask
    from distributed import Client, LocalCluster

    # Dask watches itself a hundred times a second, on cores that the jobs need.
    calm = {"worker.profile.enabled": False, "admin.tick.interval": "1s"}
    status_page = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        _quiet(),
        dask.config.set({f"distributed.{name}": value for name, value in calm.items()}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            memory_limit=None,
            silence_logs=False,
            scheduler_kwargs=status_page,
            worker_dashboard_address="127.0.0.1:0",
        ) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield Cluster(client, "the local cluster")


def _begun(call: Callable[[], Any]) -> Future[Any]:
    """On a thread that does not keep the process alive, as an executor's would."""
    answer: Future[Any] = Future()

    def calling() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    Thread(target=calling, daemon=True).start()
    return answer


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask and its event loop log tracebacks for faults that we report in a line."""
    names = "distributed", "distributed.client", "tornado.application", "asyncio"
    levels = {log: log.level for log in map(logging.getLogger, names)}
    for log in levels:
        log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)
