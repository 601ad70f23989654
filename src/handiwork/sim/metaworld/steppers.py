"""Threads that take turns at stepping rows, each with a bench for every task."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.metaworld.bench import BENCH, Bench
from handiwork.sim.metaworld.engine import JOB, JOB_ARRAYS, TICKET_SPACING, compile_step
from handiwork.sim.metaworld.scenes import Scene


class Steppers:
    def __init__(self, scenes: Sequence[Scene], rewards: Sequence[int], threads: int) -> None:
        """``rewards`` are the addresses of the tasks' compiled rewards."""
        self._work = compile_step()
        self._tasks = list(zip(scenes, rewards, strict=True))
        self._tickets = np.zeros((threads, TICKET_SPACING), np.int64)
        self._helpers = ThreadPoolExecutor(threads, thread_name_prefix="handiwork-sim")
        self._benches: dict[bool, tuple[list[int], Any]] = {}  # by whether their physics vary

    def job(self, **arrays: NDArray[Any]) -> NDArray[Any]:
        """Describe `JOB_ARRAYS`, which the caller keeps alive, to the engine."""
        (envs, row_size), horizon = arrays["rows"].shape, arrays["actions"].shape[1]
        addresses = [self._tickets.ctypes.data, *(arrays[name].ctypes.data for name in JOB_ARRAYS)]
        return np.array((envs, row_size, horizon, len(self._tickets), *addresses), JOB)

    def run(self, job: NDArray[Any], varied: bool) -> None:
        if varied not in self._benches:
            benches = [[Bench(*task, varied) for task in self._tasks] for _ in self._tickets]
            records = np.array([[bench.record for bench in own] for own in benches], BENCH)
            self._benches[varied] = [own.ctypes.data for own in records], (benches, records)
        addresses, address = self._benches[varied][0], job.ctypes.data
        self._tickets.fill(0)
        helping = [
            self._helpers.submit(self._work, address, thread, addresses[thread])
            for thread in range(1, min(len(addresses), int(job["envs"])))
        ]
        try:
            self._work(address, 0, addresses[0])
        finally:
            for helper in helping:
                helper.result()

    def close(self) -> None:
        self._helpers.shutdown()
        self._benches.clear()
