"""Train the state estimator to predict object positions from augmented images."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.files import Arrays
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import stored_as
from handiwork.learn.vision.augmentation import Jitter, augmented
from handiwork.policy.layers import Shapes
from handiwork.policy.vision import estimator
from handiwork.sim.pool import Ints
from handiwork.wire import HAND_SIZE

_FIXED = ("frame_mean", "hand_mean", "guess_mean", "cell_places")
_GAINS = {"last": 0.1, "spot": 1.0, "code": 0.1, "head": 1.0}  # of the first weights
# Loss weights of the two objects' positions and quaternions, and of the goal.
_LOSS_WEIGHTS = np.array([1, 1, 1, *[0.02] * 4] * 2 + [0.5] * 3, np.float32)


@stored_as("learned optimiser fixed")
class State(NamedTuple):
    learned: Arrays
    optimiser: Any
    fixed: Arrays


class Batch(NamedTuple):
    patches: Any  # uint8
    obs: Any
    task_ids: Any
    jitter: Jitter


def initial_state(
    shapes: Shapes,
    size: tuple[int, ...],
    frames: Any,
    hands: Any,
    targets: Any,
    task_ids: Ints,
    rng: np.random.Generator,
) -> State:
    """The means come from some first frames, and from some hands and targets of every task."""
    weights = {}
    for name, shape in shapes.items():
        gain = name.endswith("kernel") * _GAINS.get(name[:4], 2**0.5)
        weights[name] = gain / np.sqrt(shape[0]) * rng.standard_normal(shape)
    centres = np.indices([side // estimator.CELL for side in size]).reshape(2, -1, 1)
    weights["frame_mean"], weights["hand_mean"] = np.median(frames, axis=0), hands.mean(axis=0)
    weights["guess_mean"] = np.array([targets[task_ids == t].mean(0) for t in np.unique(task_ids)])
    weights["cell_places"] = (centres - centres.mean(axis=1, keepdims=True)) / 2
    learned = {name: array.astype(np.float32) for name, array in weights.items()}
    fixed = {name: learned.pop(name) for name in _FIXED}
    return State(learned, fresh_adam(learned), fixed)


@jax.jit
def predict_augmented(state: State, noise: Any, batch: Batch) -> jax.Array:
    pixels = augmented(batch.patches, noise, batch.jitter)
    one_hots = jax.nn.one_hot(batch.task_ids, len(state.fixed["guess_mean"]))
    weights, hands = state.learned | state.fixed, batch.obs[:, :HAND_SIZE]
    return estimator.predict(jnp, weights, pixels, hands, one_hots)


@jax.jit
def update(state: State, noise: Any, batch: Batch, rate: Any) -> tuple[State, Any]:
    """One gradient step. Also give the mean errors of the object and the goal, in metres."""

    def loss(learned: Arrays) -> tuple[jax.Array, jax.Array]:
        predicted = predict_augmented(state._replace(learned=learned), noise, batch)
        errors = predicted - batch.obs[:, estimator.PREDICTED]
        # Nearly the absolute error, so that the last millimetres count as much as the first.
        sizes = jnp.sqrt((errors / estimator.OUTPUT_SCALE) ** 2 + 4e-4)
        distances = jnp.linalg.norm(jnp.stack([errors[:, :3], errors[:, -3:]]), axis=2)
        return (_LOSS_WEIGHTS * sizes).sum(axis=1).mean(), distances.mean(axis=1)

    gradients, distances = jax.grad(loss, has_aux=True)(state.learned)
    stepped = descend(state.learned, state.optimiser, gradients, rate, b2=0.99, max_norm=1.0)
    return State(*stepped, state.fixed), distances
