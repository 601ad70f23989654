"""The official goals of a suite: for each task, the random vectors that its reset reads."""

import math
from functools import partial

import numpy as np

from handiwork.files import Arrays
from handiwork.sim.metaworld.placing import placed_goals
from handiwork.sim.metaworld.scenes import load_model
from handiwork.sim.metaworld.stock import draw_goal, new_goal_sampler
from handiwork.sim.pool import Floats
from handiwork.sim.spec import PoolSpec
from handiwork.sim.storage import short_hash, stored
from handiwork.sim.suites import OFFICIAL_GOALS, is_own

_Stream = tuple[str, ...]


def goal_vectors(spec: PoolSpec) -> dict[str, Floats]:
    """``num_goals`` vectors for each task.

    The benchmark gives each task of a stream 50 goals in turn. More come from further rounds of
    the same stream, so goal ``i`` does not depend on ``num_goals``.
    """
    suite = spec.suite
    if spec.object_position or spec.goal_position:
        name = short_hash(suite.tasks, spec.goal_source, spec.num_goals)
        return stored(f"goals/placed-{name}", lambda: {suite.tasks[0]: placed_goals(spec)})
    seed = spec.goal_seed + suite.goal_seed_offset
    if suite.fresh_goals:
        return dict.fromkeys(suite.tasks, seed + np.arange(float(spec.num_goals))[:, None])
    rounds = math.ceil(spec.num_goals / OFFICIAL_GOALS)
    streams = [suite.shared_stream] if suite.shared_stream else [(task,) for task in suite.tasks]
    vectors: Arrays = {}
    for stream in streams:
        if is_own(stream[0]):  # a seed for each of its starts
            seeds = np.random.RandomState(seed).randint(2**31, size=(spec.num_goals, 1))
            vectors[stream[0]] = seeds.astype(np.float64)
            continue
        vectors |= stored(
            f"goals/{short_hash(stream, seed, rounds)}", partial(_draw, stream, seed, rounds)
        )
    return {task: vectors[task][: spec.num_goals] for task in suite.tasks}


def _draw(tasks: _Stream, seed: int, rounds: int) -> Arrays:
    stream = np.random.RandomState(seed)
    drawn: dict[str, list[Floats]] = {task: [] for task in tasks}
    samplers = {}
    for later_rounds in reversed(range(rounds)):
        for task in tasks:
            if task not in samplers:
                samplers[task] = new_goal_sampler(task, load_model(task), stream)
            drawn[task] += [draw_goal(samplers[task]) for _ in range(OFFICIAL_GOALS)]
            if not later_rounds:
                del samplers[task]
    return {task: np.array(goals) for task, goals in drawn.items()}
