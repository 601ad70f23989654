"""What the training loop needs from an algorithm."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, Self

from handiwork.learn.rollouts import Collector
from handiwork.policy.network import NetworkPolicy


class Learner(Protocol):
    def iterate(self, done: float) -> dict[str, float]:
        """Collect and learn once, with the fraction ``done`` of the budget spent; give metrics."""

    def policy(self) -> NetworkPolicy:
        """The policy as it stands."""


class AlgoConfig(ABC):
    """The base of a frozen dataclass whose fields are an algorithm's flags."""

    name: ClassVar[str]
    envs_per_task: int | None
    episode_steps: int

    @abstractmethod
    def resolved(self, num_tasks: int) -> Self:
        """This config with the defaults that depend on the number of tasks filled in."""

    @abstractmethod
    def default_steps(self, num_tasks: int) -> int:
        """The budget when the user gives none."""

    @abstractmethod
    def learner(self, collector: Collector, seed: int) -> Learner:
        """Start learning with a resolved config."""
