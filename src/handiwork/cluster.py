"""Joining a Dask cluster, or starting one here, and checking that it runs this release."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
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
            theirs = client.run_on_scheduler(version, "handiwork")
        except ImportError:
            theirs = None
        check_version("the scheduler", theirs, version("handiwork"))
        self.workers()

    def workers(self) -> dict[str, int]:
        """Each worker's threads, by its address. None is no fault: they may be in a queue."""
        with self.watched():
            if self.client.status != "running":
                raise ConnectionError
            threads = self.client.nthreads()
            if new := list(threads.keys() - self._checked):
                replies = self.client.run(version, "handiwork", workers=new, on_error="return")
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

    def gather(self, function: Callable[..., bytes], jobs: Mapping[str, Any]) -> list[bytes]:
        """Call ``function`` with each job's arguments, on the worker it names or another."""
        anywhere = {"allow_other_workers": True, "pure": False}
        with self.watched(), warnings.catch_warnings(action="ignore", category=UserWarning):
            futures = [
                self.client.submit(function, *arguments, workers=[worker], **anywhere)
                for worker, arguments in jobs.items()
            ]
            try:
                return self.client.gather(futures)
            except HandiworkError:
                raise
            except Exception as error:
                self.workers()
                raise HandiworkError(f"a worker failed: {error!r}") from None

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Turn what Dask raises when the scheduler has gone into one message."""
        try:
            yield
        except HandiworkError:
            raise
        except Exception as error:
            if isinstance(error, OSError) or self.client.status != "running":
                raise HandiworkError(f"lost the connection to {self._name}") from None
            raise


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
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError, OverflowError) as error:
            cause = "nothing answers there" if isinstance(error, OSError) else error
            raise InputError(
                f"cannot reach a Dask scheduler at {address!r}: {cause}. Give the address that "
                "`dask scheduler` prints, such as tcp://HOST:8786"
            ) from None
        stack.callback(client.close)
        yield Cluster(client, f"the scheduler at {address}")


@contextmanager
def local(workers: int) -> Iterator[Cluster]:
    """Workers on threads of this process, for jobs that start their own. No port takes jobs."""
    from distributed import Client, LocalCluster

    status_page = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        _quiet(),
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


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs tracebacks for faults that we report in a line."""
    log = logging.getLogger("distributed")
    before = log.level
    log.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        log.setLevel(before)
