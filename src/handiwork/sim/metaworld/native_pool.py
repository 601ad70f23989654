"""The native pool: a row for each environment, and threads that take turns at stepping them."""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.cache import cached
from handiwork.errors import InputError, check_integer
from handiwork.progress import Progress
from handiwork.sim.metaworld.bench import BENCH, Bench
from handiwork.sim.metaworld.engine import (
    JOB,
    OUTCOME_SIZE,
    TICKET_SPACING,
    compile_reward,
    compile_step,
)
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.rows import TARGET
from handiwork.sim.metaworld.scenes import Scene, load_scene
from handiwork.sim.metaworld.storage import cache_folder, short_hash
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.pool import Actions, Floats, Ints, Pool, PoolSpec
from handiwork.sim.suites import ACTION_SIZE, OBSERVATION_SIZE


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

        self._row_sizes = [scene.start_rows.shape[1] for scene in scenes]
        row_size = max(self._row_sizes)
        self._start_rows = np.zeros((len(scenes), spec.num_goals, row_size))
        for padded, scene in zip(self._start_rows, scenes, strict=True):
            padded[:, : scene.start_rows.shape[1]] = scene.start_rows
        self._start_observations = np.array([scene.start_observations for scene in scenes])
        # A step reads one set of rows and writes the other, so a failed step changes nothing.
        self._rows, self._next_rows = np.zeros((2, self.num_envs, row_size))

        self._tickets = np.zeros((threads, TICKET_SPACING), np.int64)
        self._actions = np.zeros((self.num_envs, ACTION_SIZE), np.float32)
        self._next_obs = np.zeros_like(self._obs)
        self._outcomes = np.zeros((self.num_envs, OUTCOME_SIZE))
        self._paused = np.zeros(self.num_envs, bool)
        self._jobs = [
            self._job(self._rows, self._next_rows),
            self._job(self._next_rows, self._rows),
        ]
        self._bench_addresses = [own.ctypes.data for own in self._records]

    def pause(self, mask: NDArray[np.bool_]) -> None:
        self._paused |= mask

    def rows(self) -> Floats:
        return self._rows.copy()

    def enter(self, env: int, task: str, goal: int, step: int, row: Floats, obs: Floats) -> Floats:
        self._check_open()
        self._check_started("entering an episode")
        env = check_integer("env", env, 0, self.num_envs - 1)
        step = check_integer("step", step, 0, self.settings.max_episode_steps - 1)
        if task not in self.tasks:
            raise InputError(f"this pool has no {task}, only {', '.join(self.tasks)}")
        task_id = self.tasks.index(task)
        if row.shape != (size := self._row_sizes[task_id],):
            raise InputError(f"a row of {task} has {size} values, not {row.size}")
        self._task_ids[env], self._goals[env], self._steps[env] = task_id, goal, step
        self._rows[env, :size], self._obs[env], self._paused[env] = row, obs, False
        self._obs[env, -3:] = row[TARGET:][:3]  # the recording may have hidden it
        return self._observations()

    def bookmarks(self, envs: Ints) -> Floats:
        return np.hstack([self._goals[envs, None], self._obs[envs], self._rows[envs]])

    def return_to(self, envs: Ints, bookmarks: Floats, steps: int) -> Floats:
        goals, self._obs[envs], self._rows[envs] = np.hsplit(bookmarks, [1, 1 + OBSERVATION_SIZE])
        self._goals[envs] = goals[:, 0]
        # Never step 0, at which the engine notes where the object starts.
        self._steps[envs] = max(self.settings.max_episode_steps - steps, 1)
        return self._observations()

    def close_extras(self, **kwargs: Any) -> None:
        self._helpers.shutdown()
        self._benches.clear()

    def __reduce__(self) -> Any:
        # A copy's benches would point into the original's memory.
        raise TypeError("a native pool cannot be copied; make another and restore a snapshot")

    def _start(self, envs: Ints) -> Floats:
        which = self._task_ids[envs], self._goals[envs]
        self._rows[envs], self._paused[envs] = self._start_rows[which], False
        return self._start_observations[which]

    def _job(self, rows: Floats, next_rows: Floats) -> NDArray[Any]:
        inputs = self._tickets, self._task_ids, self._steps, self._actions, rows
        outputs = next_rows, self._next_obs, self._outcomes
        addresses = (array.ctypes.data for array in (*inputs, *outputs, self._paused))
        return np.array((*rows.shape, len(self._records), *addresses), JOB)

    def _work_as(self, thread: int, job: int) -> None:
        self._work(job, thread, self._bench_addresses[thread])

    def _advance(self, actions: Actions) -> tuple[Floats, Floats]:
        self._actions[:] = actions
        self._tickets.fill(0)
        job = self._jobs[0].ctypes.data
        helping = [
            self._helpers.submit(self._work_as, t, job) for t in range(1, len(self._records))
        ]
        try:
            self._work_as(0, job)
        finally:
            for helper in helping:
                helper.result()
        if not np.isfinite(self._outcomes).all():
            raise self._diverged(int(np.isfinite(self._outcomes).all(axis=1).argmin()))
        self._rows, self._next_rows = self._next_rows, self._rows
        self._jobs.reverse()
        return self._next_obs.copy(), self._outcomes

    def _state(self) -> dict[str, NDArray[Any]]:
        return super()._state() | {"rows": self._rows}

    def _after_restore(self) -> None:
        self._paused[:] = False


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
