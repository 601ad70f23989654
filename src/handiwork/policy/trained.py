"""What policies with weights have in common: a file."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from handiwork.errors import InputError
from handiwork.files import Arrays, save_arrays
from handiwork.policy.interface import Policy
from handiwork.settings import Location


class TrainedPolicy(Policy):
    format_version: ClassVar[int]  # the oldest that can hold it

    @abstractmethod
    def header(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """The weights, by name."""

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays().values())

    def if_finite(self, path: str) -> Self:
        if not self.is_finite():
            raise InputError(f"{path} is damaged: it has weights that are not finite")
        return self

    def save(self, path: str | Path) -> None:
        path = Location().check("a policy's file", path)
        save_arrays(path, "policy", self.format_version, self.header(), self.arrays())


def check_shapes(arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> None:
    if {name: array.shape for name, array in arrays.items()} != shapes:
        raise ValueError("its weights do not fit its network")
