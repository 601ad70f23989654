"""The native pool: a row for each environment, and threads that take turns at stepping them."""

import os
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.cache import cached
from handiwork.progress import Progress
from handiwork.sim.metaworld.bench import BENCH, Bench
from handiwork.sim.metaworld.engine import JOB, OUTCOME_SIZE, compile_reward, compile_step
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.scenes import Scene, load_scene
from handiwork.sim.metaworld.storage import cache_folder, short_hash
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.pool import Actions, Floats, Ints, Pool, PoolSpec


class NativePool(Pool):
    def __init__(
        self, spec: PoolSpec, seed: int | None, one_hot: bool, threads: int, progress: bool
    ) -> None:
        super().__init__(spec, seed, one_hot)
        scenes = _prepare(spec, threads, progress)
        self._work = compile_step()
        threads = min(threads, self.num_envs)
        self._benches = [
            [Bench(scene, compile_reward(scene.task.reward)) for scene in scenes]
            for _ in range(threads)
        ]
        self._records = np.array([[b.record for b in own] for own in self._benches], BENCH)
        self._helpers = ThreadPoolExecutor(threads, thread_name_prefix="handiwork-sim")

        row_size = max(scene.start_rows.shape[1] for scene in scenes)
        self._start_rows = np.zeros((len(scenes), spec.num_goals, row_size))
        for padded, scene in zip(self._start_rows, scenes, strict=True):
            padded[:, : scene.start_rows.shape[1]] = scene.start_rows
        self._start_observations = np.array([scene.start_observations for scene in scenes])
        # A step reads one set of rows and writes the other, so a failed step changes nothing.
        self._rows, self._next_rows = np.zeros((2, self.num_envs, row_size))

    def close_extras(self, **kwargs: Any) -> None:
        self._helpers.shutdown()
        self._benches.clear()

    def __reduce__(self) -> Any:
        # A copy's benches would point into the original's memory.
        raise TypeError("a native pool cannot be copied; make another and restore a snapshot")

    def _start(self, envs: Ints) -> Floats:
        which = self._task_ids[envs], self._goals[envs]
        self._rows[envs] = self._start_rows[which]
        return self._start_observations[which]

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        obs = np.empty_like(self._obs)
        outcomes = np.empty((self.num_envs, OUTCOME_SIZE))
        tickets = np.zeros(1, np.int64)
        inputs = tickets, self._task_ids, self._steps, actions, self._rows
        arrays = *inputs, self._next_rows, obs, outcomes
        job = np.array((*self._rows.shape, *(array.ctypes.data for array in arrays)), JOB)

        def work(thread: int, keep_alive: object = (self, arrays)) -> None:
            self._work(job.ctypes.data, self._records[thread].ctypes.data)

        helping = [self._helpers.submit(work, thread) for thread in range(1, len(self._records))]
        try:
            work(0)
        finally:
            wait(helping)
        if not np.isfinite(outcomes).all():
            raise self._diverged(int(np.isfinite(outcomes).all(axis=1).argmin()))
        self._rows, self._next_rows = self._next_rows, self._rows
        return obs, outcomes

    def _state(self) -> dict[str, NDArray[Any]]:
        return super()._state() | {"rows": self._rows}


def _prepare(spec: PoolSpec, threads: int, progress: bool) -> list[Scene]:
    """Load the scenes and compile their code. With an empty cache that is a second a task."""
    tasks = spec.suite.tasks
    seen = cache_folder() / "prepared" / short_hash(spec.suite, spec.goal_seed, spec.num_goals)
    label = "Preparing the simulator (first use only)"
    with (
        Progress(label, progress and not os.path.exists(seen)) as bar,  # noqa: PTH110
        ThreadPoolExecutor(threads) as loaders,
    ):
        try:
            compiled = loaders.submit(compile_step)
            goals = goal_vectors(spec)
            loading = [loaders.submit(load_scene, task, goals[task]) for task in tasks]
            scenes = []
            for task, scene in zip(tasks, loading, strict=True):
                compile_reward(TASKS[task].reward)
                scenes.append(scene.result())
                bar.update(len(scenes) / len(tasks), f"{len(scenes)}/{len(tasks)} tasks")
            compiled.result()
        finally:
            loaders.shutdown(cancel_futures=True)
    cached(seen, dict)
    return scenes
