"""The threads that step rows, each with its own MuJoCo data for every task."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.sim.faults import PhysicsError, checked_physics
from handiwork.sim.metaworld import engine
from handiwork.sim.metaworld.engine import COUNTER_SPACING, FAULT, JOB, JOB_ARRAYS, compile_step
from handiwork.sim.metaworld.scenes import Scene
from handiwork.sim.metaworld.thread_data import THREAD_DATA, ThreadData
from handiwork.sim.threads import Threads

_EXACT_COST = 4  # of a step, in fast steps


class Fault(NamedTuple):
    env: int
    step: int  # of the job
    reason: PhysicsError | None


class _Local(NamedTuple):
    address: int  # of one thread's `THREAD_DATA` for each task
    records: object  # the memory at that address
    data: list[ThreadData]


def useful_threads(steps: int, fast: bool) -> int:
    """The threads that finish this many steps soonest.

    Python wakes threads one by one, each in about the time of a fast step. With n threads a job
    then takes steps / n + n such times, which is least at the square root.
    """
    return math.ceil(math.sqrt(steps * (1 if fast else _EXACT_COST)))


class Steppers:
    def __init__(self, scenes: Sequence[Scene], rewards: Sequence[int], threads: int) -> None:
        """``rewards`` are the addresses of the tasks' compiled rewards."""
        self._work = compile_step()
        self._tasks = list(zip(scenes, rewards, strict=True))
        self._counters = np.zeros((threads, COUNTER_SPACING), np.int64)
        self._faults = np.zeros(threads, FAULT)
        self._kinds = self._faults["kind"]
        self._threads = Threads(threads, "sim")
        # By whether their parameters vary, and whether their physics is fast.
        self._thread_data: dict[tuple[bool, bool], list[_Local]] = defaultdict(list)

    def job(self, **arrays: NDArray[Any]) -> NDArray[Any]:
        """Describe `JOB_ARRAYS`, which the caller keeps alive, to the engine."""
        (envs, row_size), (_, horizon, actions) = arrays["rows"].shape, arrays["actions"].shape
        sizes = envs, row_size, horizon, len(self._counters), actions
        shared = self._counters, self._faults, *(arrays[name] for name in JOB_ARRAYS)
        addresses = [array.ctypes.data for array in shared]
        return np.array((*sizes, arrays["observations"].shape[-1], *addresses), JOB)

    def run(self, job: NDArray[Any], varied: bool, fast: bool) -> Fault | None:
        """Return where the physics went wrong, if it did. A fault in a user's reward is raised."""
        steps = int(job["envs"] * job["horizon"])
        count = min(useful_threads(steps, fast), len(self._counters), int(job["envs"]))
        local, address = self._thread_data[varied, fast], job.ctypes.data
        while len(local) < count:
            local.append(self._new_data(varied, fast))
        job["threads"], self._counters[:count] = count, 0

        def work(thread: int) -> PhysicsError | None:
            try:
                with checked_physics():
                    self._work(address, thread, local[thread].address)
            except PhysicsError as error:
                return error
            return None

        try:
            warned = self._threads.run(work, count)
            return self._first_fault(warned, local) if self._kinds.any() else None
        finally:
            if self._kinds.any():  # that thread's MuJoCo data is left as it was then
                self._faults[:] = np.zeros((), FAULT)
                self._thread_data.clear()

    def close(self) -> None:
        self._threads.close()
        self._thread_data.clear()

    def _new_data(self, varied: bool, fast: bool) -> _Local:
        with checked_physics():  # there may be no memory for it
            kept = [
                ThreadData(scene, reward, varied, scene.fast_plan if fast else None)
                for scene, reward in self._tasks
            ]
        records = np.array([data.record for data in kept], THREAD_DATA)
        return _Local(records.ctypes.data, records, kept)

    def _first_fault(self, warned: list[PhysicsError | None], local: list[_Local]) -> Fault:
        thread = min(np.flatnonzero(self._kinds), key=lambda thread: self._faults["env"][thread])
        fault = self._faults[thread]
        message = fault["message"].tobytes().rstrip(b"\0").decode(errors="replace")
        reason = warned[thread] or (PhysicsError(message) if message else None)
        own = self._tasks[fault["task"]][0].source.own
        if fault["kind"] == engine.REWARD_FAILED and own:
            values = local[thread].data[fault["task"]].values
            own.outcome(engine.stored_frame(fault), values)  # in plain Python, which has the line
            raise own.error("reward", "reward or success fails when compiled, and not in Python")
        return Fault(int(fault["env"]), int(fault["step"]), reason)
