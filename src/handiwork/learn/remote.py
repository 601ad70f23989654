"""Collect rollouts on Dask workers.

The run's own pool keeps the state of every episode. For each rollout, it sends each worker some
of those episodes, and takes them back afterwards. So any worker can take any part, losing one
costs only that part's time, and checkpoints are the same as without a cluster.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from threading import Lock
from typing import Any

import numpy as np
import safetensors.numpy

from handiwork.cluster import check_version
from handiwork.errors import MAX_SEED
from handiwork.files import Arrays, grouped, under
from handiwork.learn.collector import Collector, Episode, one_blas_thread
from handiwork.policy.trained import TrainedPolicy, restored
from handiwork.sim.factory import make
from handiwork.sim.pool import Pool

# What a worker does with its collector, the policy, the options, its arrays and a random stream.
Work = Callable[[Collector, Any, dict[str, Any], Arrays, np.random.Generator], Arrays]

_POOL_SETTINGS = ("goal_seed", "max_episode_steps", "vary", "tremble", "physics")
_spare: list[tuple[str, Pool]] = []  # on a worker: the last pool, and what it was made from
_spare_lock = Lock()


def collect(
    work: Work,
    collector: Collector,
    policy: TrainedPolicy,
    options: dict[str, Any],
    per_env: Arrays,
    shared: Arrays,
    sizes: Callable[[int], Sequence[int]],
) -> list[Arrays]:
    """Do ``work`` on parts of the pool, and return what each part gave.

    ``sizes`` gives each part's environments per task, from the number of workers. A part gets its
    own rows of ``per_env``, and all of ``shared``.
    """
    pool, spec, cluster = collector.pool, collector.pool.settings, collector.cluster
    assert cluster
    workers, jobs, first = sorted(cluster.wait_for_workers().items()), [], 0
    per_env = per_env | grouped({"episodes": _episodes(collector)})
    shared = shared | grouped({"policy": policy.arrays()})
    making = {name: getattr(spec, name) for name in _POOL_SETTINGS} | {"task": spec.suite.name}
    making |= {"num_goals": spec.num_goals} if spec.suite.spec.fixed_goals else {}
    for number, size in enumerate(sizes(len(workers))):
        address, threads = workers[number % len(workers)]
        order = {
            "version": version("handiwork"),
            "pool": making | {"envs_per_task": size, "threads": threads},
            "policy": policy.stored_header(),
            "options": options,
            "seed": int(pool.np_random.integers(MAX_SEED)),
        }
        envs = slice(first, first := first + size * len(pool.tasks))
        arrays = shared | {name: array[envs] for name, array in per_env.items()}
        jobs.append((address, (work, json.dumps(order), _packed(arrays))))
    replies = [safetensors.numpy.load(reply) for reply in cluster.gather(_collect_part, jobs)]
    _take_over(collector, whole(replies, "episodes"))
    for reply in replies:
        collector.env_steps += int(reply["counts"][0])
        collector.diverged += int(reply["counts"][1])
        for task, *episode in reply["finished"].tolist():
            collector.recent[int(task)].append(Episode(*episode))
    return replies


def whole(replies: Sequence[Arrays], group: str, axis: int = 0) -> Arrays:
    """One group of the parts' arrays, joined along their axis of environments."""
    parts = [under(group, reply) for reply in replies]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in parts[0]}


def _collect_part(work: Work, text: str, content: bytes) -> bytes:
    """A worker's side."""
    order, arrays = json.loads(text), safetensors.numpy.load(content)
    check_version("a worker", version("handiwork"), order["version"])
    policy = restored(order["policy"], under("policy", arrays), "a sent policy")
    with _spare_pool(order["pool"]) as pool, one_blas_thread():
        pool.hide_frames()
        pool.reset(seed=order["seed"])
        _take_over(collector := Collector(pool), under("episodes", arrays))
        rng = np.random.default_rng([order["seed"], 1])
        reply = work(collector, policy, order["options"], arrays, rng)
        reply |= grouped({"episodes": _episodes(collector)})
    finished = [(task, *one) for task, recent in enumerate(collector.recent) for one in recent]
    reply["finished"] = np.array(finished, float).reshape(-1, 1 + len(Episode._fields))
    return _packed(reply | {"counts": np.array([collector.env_steps, collector.diverged])})


def _episodes(collector: Collector) -> Arrays:
    """All of a collector's state that has a row for each environment."""
    state = collector.state()
    own = {name: state[name] for name in ("running", "resumed", "stages") if name in state}
    return grouped({"pool": state["pool"]}) | own


def _take_over(collector: Collector, arrays: Arrays) -> None:
    collector.restore(collector.state() | arrays | {"pool": under("pool", arrays)})


def _packed(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({n: np.ascontiguousarray(array) for n, array in arrays.items()})


@contextmanager
def _spare_pool(making: dict[str, Any]) -> Iterator[Pool]:
    """The pool of the last job if it fits and is free, since making one takes seconds."""
    with _spare_lock:
        key, pool = _spare.pop() if _spare else ("", None)
    if pool is None or key != json.dumps(making):
        if pool:
            pool.close()
        pool = make(**making, progress=False)
    try:
        yield pool
    finally:
        with _spare_lock:
            if _spare:
                _spare.pop()[1].close()
            _spare.append((json.dumps(making), pool))
