"""What policies with weights have in common: a file."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from handiwork.files import Arrays, save_arrays
from handiwork.policy.interface import Policy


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

    def save(self, path: Path) -> None:
        save_arrays(path, "policy", self.format_version, self.header(), self.arrays())
