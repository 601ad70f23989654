"""Lending a collector's episodes to a Dask worker, and taking them back."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import numpy as np
import safetensors.numpy

from handiwork.files import Arrays, grouped, under
from handiwork.learn.rollouts import Collector, Episode
from handiwork.sim.factory import make
from handiwork.sim.pool import Floats, Pool

_OWN = ("running", "from_foothold")
_spare: list[tuple[str, Pool]] = []  # on a worker: the last pool, and what it was made from
_spare_lock = Lock()


def per_env(collector: Collector) -> Arrays:
    """Everything that has a row for each environment."""
    state = collector.state()
    return grouped({"pool": state["pool"]}) | {name: state[name] for name in _OWN}


def take_over(collector: Collector, arrays: Arrays) -> None:
    """The inverse of `per_env`."""
    own = {name: arrays[name] for name in _OWN}
    collector.restore(collector.state() | own | {"pool": under("pool", arrays)})


def packed(arrays: Arrays) -> bytes:
    return safetensors.numpy.save({n: np.ascontiguousarray(array) for n, array in arrays.items()})


def finished_episodes(collector: Collector) -> Floats:
    episodes = [(task, *one) for task, recent in enumerate(collector.recent) for one in recent]
    return np.array(episodes, float).reshape(-1, 1 + len(Episode._fields))


def note_episodes(collector: Collector, finished: Floats) -> None:
    for task, *episode in finished.tolist():
        collector.recent[int(task)].append(Episode(*episode))


@contextmanager
def spare_pool(making: dict[str, Any]) -> Iterator[Pool]:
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
