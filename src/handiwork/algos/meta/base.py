"""What the three meta-learners share."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import numpy as np

from handiwork.algos.meta.config import MetaConfig
from handiwork.algos.meta.policy import TrainedMetaPolicy
from handiwork.algos.meta.trials import Trials
from handiwork.files import Arrays, Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.stored import from_stored, to_stored


class MetaLearner(Learner):
    """``tasks`` only label the policy's file."""

    method: ClassVar[str]
    network: Any
    learned: Any  # a tree of weights and optimisers' moments
    kept: Arrays  # all else that later iterations depend on

    def __init__(
        self, config: MetaConfig, trials: Trials, seed: int, tasks: tuple[str, ...]
    ) -> None:
        assert config.inputs and config.episode_steps
        self._trials, self._tasks, self._steps = trials, tasks, config.episode_steps
        self._rng = np.random.default_rng([seed, 1])
        self._senses = trials.senses(config.inputs, config.reward, self._rng)

    @abstractmethod
    def weights(self) -> Arrays:
        """The policy's, as NumPy arrays."""

    def policy(self) -> TrainedMetaPolicy:
        parts = self.method, self.network, self.weights(), self._senses
        return TrainedMetaPolicy(*parts, self._tasks, self._steps)

    def state(self) -> Tree:
        return {
            "learned": to_stored(self.learned),
            "kept": self.kept,
            "scales": np.array([self._senses.encoder.mean, self._senses.encoder.std]),
            "random": dict(self._rng.bit_generator.state),
        }

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state["learned"])
        for name, array in self.kept.items():
            array[...] = state["kept"][name]
        self._senses.encoder.mean[:], self._senses.encoder.std[:] = state["scales"]
        self._rng.bit_generator.state = state["random"]


def numbers(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in jax.device_get(metrics).items()}
