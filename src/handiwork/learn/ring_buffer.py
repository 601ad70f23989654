"""The latest rows of some arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.files import Arrays, Tree


class RingBuffer:
    """Give it zeros: their memory is touched only as it fills."""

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

    def _claim(self, count: int) -> NDArray[Any]:
        """Slots for that many new rows."""
        self._added += count
        return np.arange(self._added - count, self._added) % self._capacity
