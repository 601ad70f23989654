"""Loading a native pool's scenes and compiling their code: a second a task, with an empty cache."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from handiwork.cache import cached
from handiwork.progress import Progress
from handiwork.sim.metaworld.engine import compile_reward, compile_step
from handiwork.sim.metaworld.goals import goal_vectors
from handiwork.sim.metaworld.own.compiling import compile_own
from handiwork.sim.metaworld.own.definition import Definition, Source
from handiwork.sim.metaworld.scenes import Scene, load_scene
from handiwork.sim.metaworld.tasks import TASKS
from handiwork.sim.spec import PoolSpec
from handiwork.sim.storage import cache_folder, short_hash


def prepare(
    spec: PoolSpec, sources: Sequence[Source], threads: int, progress: bool
) -> tuple[list[Scene], list[int]]:
    """Each task's scene, and the address of its compiled reward."""
    suite = spec.suite
    seen = cache_folder() / "prepared" / short_hash(suite.tasks, spec.goal_source, spec.num_goals)
    label = "Preparing the simulator (first use only)"
    with (
        Progress(label, progress and not os.path.exists(seen)) as bar,  # noqa: PTH110
        ThreadPoolExecutor(threads) as loaders,
    ):
        try:
            compiled = loaders.submit(compile_step)
            goals = goal_vectors(spec).values()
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


def _compiled(source: Source) -> int:
    if isinstance(source, Definition):
        return compile_own(source)
    return compile_reward(TASKS[source].reward)
