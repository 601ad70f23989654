"""A thread pool that also works in a forked process, which inherits no threads."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    def __init__(self, count: int, name: str) -> None:
        self._new = partial(ThreadPoolExecutor, count, thread_name_prefix=f"handiwork-{name}")
        self._executor, self._pid = self._new(), os.getpid()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if self._pid != os.getpid():
            self._executor, self._pid = self._new(), os.getpid()
        return self._executor.submit(function, *arguments)

    def run(self, function: Callable[[int], T], count: int) -> list[T]:
        """Call ``function`` on 0 here, and on the rest of ``range(count)`` in other threads."""
        helping = [self.submit(function, thread) for thread in range(1, count)]
        try:
            first = function(0)
        finally:
            others = [helper.result() for helper in helping]
        return [first, *others]

    def close(self) -> None:
        self._executor.shutdown()
