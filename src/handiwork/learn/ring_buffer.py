"""A ring buffer: the latest rows of some arrays."""

from typing import Any

import numpy as np

from handiwork.files import Arrays, Tree
from handiwork.sim.pool import Ints


def next_slots(added: int, count: int, capacity: int) -> Ints:
    """Where ``count`` new rows go, in a ring buffer that has been given ``added`` rows."""
    return np.arange(added, added + count) % capacity


def recent_slots(added: Any, ages: Ints, capacity: int) -> Ints:
    """Where the rows of these ages are. The newest has age 0."""
    return (added - 1 - ages) % capacity


class RingBuffer:
    """Pass arrays of zeros, which take memory only as the buffer fills."""

    def __init__(self, capacity: int, arrays: Arrays) -> None:
        self._capacity, self._arrays, self._added = capacity, arrays, 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def state(self) -> Tree:
        return {"added": self._added} | {n: a[: len(self)] for n, a in self._arrays.items()}

    def restore(self, state: Tree) -> None:
        self._added = state["added"]
        for name, array in self._arrays.items():
            array[: len(self)] = state[name]

    def _claim(self, count: int) -> Ints:
        """Slots for that many new rows."""
        self._added += count
        return next_slots(self._added - count, count, self._capacity)
