"""What inverse RL needs from the learner that maximises its reward."""

from typing import Any, NamedTuple, Protocol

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
    cloning_inputs: Any  # expert states and actions, or None where bc_weight is 0
    cloning_actions: Any


class InnerLearner(Protocol):
    """Built as ``Class(config, input size, action size, rng)``. It uses no other generator."""

    def update(self, batches: Batches, rate: float) -> dict[str, Any]:
        """Take a gradient step on each batch, at this learning rate. Return metrics."""

    def act(self, inputs: Float32s) -> Float32s:
        """Exploring actions within ±1."""

    def actor(self) -> Layers:
        """The kernels and biases of a ReLU network, the tanh of whose output is the best action."""

    def take_actor(self, layers: Layers) -> None:
        """Continue from an `actor` that behavioural cloning has trained."""

    def restart_optimisers(self) -> None:
        """Reset the optimisers' moments."""

    def state(self) -> Tree:
        """Nested dicts of NumPy arrays and JSON values."""

    def restore(self, state: Tree) -> None:
        """Load what `state` returned."""
