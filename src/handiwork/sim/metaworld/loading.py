"""Loading a native pool's scenes and compiling their code: a second a task, with an empty cache."""

import os
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event

from handiwork.cache import cached
from handiwork.processes import WorkerDiedError, in_processes
from handiwork.progress import Progress
from handiwork.sim.jit import uncompiled
from handiwork.sim.metaworld.engine import compile_reward, compile_step, work
from handiwork.sim.metaworld.fast.step import advance, compile_fast_step
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.own.compiling import compile_own
from handiwork.sim.metaworld.scenes import Scene, load_scene
from handiwork.sim.metaworld.source import Source, read_source
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.spec import PoolSpec
from handiwork.sim.storage import cache_folder, short_hash

_STEPS = {"exact": (work, compile_step), "fast": (advance, compile_fast_step)}
_FEW_REWARDS = 4  # compile sooner than a process starts
_MOST_PROCESSES = 4


def prepare(
    spec: PoolSpec, sources: Sequence[Source], threads: int, progress: bool
) -> tuple[list[Scene], list[int]]:
    """Each task's scene, and the address of its compiled reward."""
    suite = spec.suite
    seen = (
        cache_folder()
        / "prepared"
        / short_hash(suite.tasks, suite.arm, spec.goal_source, spec.num_goals)
    )
    label = "Preparing the simulator (first use only)"
    with (
        Progress(label, progress and not os.path.exists(seen)) as bar,  # noqa: PTH110
        ThreadPoolExecutor(threads + 1) as loaders,
    ):
        steps, leaving = {"exact", spec.physics}, Event()
        try:
            compiling = loaders.submit(_compile_elsewhere, steps, sources, threads, leaving)
            goals = goal_vectors(spec).values()
            loading = [loaders.submit(load_scene, *p) for p in zip(sources, goals, strict=True)]
            scenes = []
            for scene in loading:
                scenes.append(scene.result())
                bar.update(len(scenes) / (len(sources) + 1), f"{len(scenes)}/{len(sources)} tasks")
            compiling.result()
            for step in steps:
                _compile(step)
            rewards = [_compiled(source) for source in sources]
        finally:
            leaving.set()
            loaders.shutdown(cancel_futures=True)
    cached(seen, dict)
    return scenes, rewards


def _compile_elsewhere(
    steps: set[str], sources: Sequence[Source], threads: int, leaving: Event
) -> None:
    """Fill the cache from other processes, since Numba compiles one function at a time in each."""

    def check() -> None:
        if leaving.is_set():
            raise CancelledError

    jobs = [step for step in sorted(steps, reverse=True) if uncompiled(_STEPS[step][0])]
    tasks = [s.task for s in sources if not s.own and uncompiled(TASKS[s.task].reward)]
    if threads == 1 or (not jobs and len(tasks) <= _FEW_REWARDS):
        return
    processes = min(threads, _MOST_PROCESSES, len(jobs) + len(tasks) // _FEW_REWARDS)
    done = in_processes(f"{__name__}:_compile", jobs + tasks, processes, waiting=check)
    with suppress(WorkerDiedError), closing(done):  # what they leave undone is compiled here
        for _ in done:
            check()


def _compile(name: str) -> None:
    if name in _STEPS:
        _STEPS[name][1]()
    else:
        _compiled(read_source(name))


def _compiled(source: Source) -> int:
    return compile_own(source.own) if source.own else compile_reward(TASKS[source.task].reward)
