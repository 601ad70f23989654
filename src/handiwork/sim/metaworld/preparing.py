"""Loading a native pool's scenes and compiling their code: a second a task, with an empty cache."""

import os
from concurrent.futures import ThreadPoolExecutor

from handiwork.cache import cached
from handiwork.progress import Progress
from handiwork.sim.metaworld.engine import compile_reward, compile_step
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.own.compiling import compile_own
from handiwork.sim.metaworld.own.definition import read_definition
from handiwork.sim.metaworld.scenes import Scene, load_scene
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.spec import PoolSpec
from handiwork.sim.storage import cache_folder, short_hash
from handiwork.sim.suites import is_own


def prepare(spec: PoolSpec, threads: int, progress: bool) -> tuple[list[Scene], list[int]]:
    """Each task's scene, and the address of its compiled reward."""
    suite = spec.suite
    sources = list(map(suite.source, suite.tasks))
    seen = cache_folder() / "prepared" / short_hash(suite.tasks, spec.goal_source, spec.num_goals)
    label = "Preparing the simulator (first use only)"
    with (
        Progress(label, progress and not os.path.exists(seen)) as bar,  # noqa: PTH110
        ThreadPoolExecutor(threads) as loaders,
    ):
        try:
            compiled = loaders.submit(compile_step)
            goals = goal_vectors(spec).values()
            for source in filter(is_own, sources):
                read_definition(source)  # on this thread, before any other can
            loading = [loaders.submit(load_scene, *p) for p in zip(sources, goals, strict=True)]
            scenes, rewards = [], []
            for source, scene in zip(sources, loading, strict=True):
                rewards.append(_compiled(source))
                scenes.append(scene.result())
                bar.update(len(scenes) / len(sources), f"{len(scenes)}/{len(sources)} tasks")
            compiled.result()
        finally:
            loaders.shutdown(cancel_futures=True)
    cached(seen, dict)
    return scenes, rewards


def _compiled(source: str) -> int:
    if is_own(source):
        return compile_own(read_definition(source))
    return compile_reward(TASKS[source].reward)
