"""What inverse RL needs from the learner that maximises its reward."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from handiwork.files import Tree
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers


class Batches(NamedTuple):
    """Arrays of shape (updates, batch, ...). An action's value is reward + discount * next."""

    inputs: Any
    actions: Any  # within ±1
    rewards: Any
    discounts: Any
    next_inputs: Any
    cloning_inputs: Any  # expert pairs, or None where bc_weight is 0
    cloning_actions: Any


class InnerLearner(Protocol):
    """Built as ``Class(config, input size, action size, rng)``. It draws from that stream alone."""

    def update(self, batches: Batches, rate: float) -> dict[str, Any]:
        """Make an update on each batch, at this step size; give metrics."""

    def act(self, inputs: Float32s) -> Float32s:
        """Exploring actions within ±1."""

    def actor(self) -> Layers:
        """The kernels and biases of a ReLU network, the tanh of whose output is the best action."""

    def take_actor(self, layers: Layers) -> None:
        """Go on from a cloned `actor`."""

    def restart_optimisers(self) -> None:
        """Forget the gradients so far."""

    def state(self) -> Tree:
        """Nested dicts of NumPy arrays and JSON values."""

    def restore(self, state: Tree) -> None:
        """Take up what `state` gave."""


def means_of(pairs: dict[str, Any]) -> dict[str, float]:
    """Metrics from pairs of a sum and a count, without those that nothing measured."""
    pairs = {name: np.asarray(pair) for name, pair in pairs.items()}
    return {name: float(total / count) for name, (total, count) in pairs.items() if count}
