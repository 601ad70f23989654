"""Teaching the eyes: regression on where things truly are, under disturbed pixels."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from PIL import Image

from handiwork.algos.imitation import estimator
from handiwork.files import Arrays
from handiwork.learn.networks import zeroed
from handiwork.learn.stored import stored_as
from handiwork.sim.pool import Floats, Ints
from handiwork.wire import HAND_SIZE

_ADAM, _LIMIT = optax.scale_by_adam(b2=0.99), optax.clip_by_global_norm(1.0)
_FIXED = ("frame_mean", "hand_mean", "guess_mean", "cell_places")
_STAINS = 64
# Of the two objects' positions and quaternions, and of the goal.
_IMPORTANCE = np.array([1, 1, 1, *[0.02] * 4] * 2 + [0.5] * 3, np.float32)


@stored_as("learned optimiser fixed")
class State(NamedTuple):
    learned: Arrays
    optimiser: Any
    fixed: Arrays


class Batch(NamedTuple):
    patches: Any  # uint8
    obs: Any
    task_ids: Any
    stains: Any  # an index for each frame
    gains: Any  # (n, 3)


def initial_state(
    size: tuple[int, ...], frames: Any, obs: Floats, task_ids: Ints, rng: np.random.Generator
) -> State:
    """The means come from these first frames, as `estimator.patches`, and their observations."""
    tasks, weights = np.unique(task_ids), {}
    for name, shape in estimator.shapes(size, len(tasks)).items():
        gain = name.endswith("kernel") * {"last": 0.1, "spot": 1.0}.get(name[:4], 2**0.5)
        weights[name] = gain / np.sqrt(shape[0]) * rng.standard_normal(shape)
    places = np.indices([side // estimator.CELL for side in size]).reshape(2, -1, 1)
    weights |= {
        "frame_mean": np.median(frames, axis=0),
        "hand_mean": obs[:, :HAND_SIZE].mean(axis=0),
        "guess_mean": np.array(
            [obs[task_ids == t][:, estimator.GUESSED].mean(axis=0) for t in tasks]
        ),
        "cell_places": (places - places.mean(axis=1, keepdims=True)) / 2,
    }
    learned = {name: array.astype(np.float32) for name, array in weights.items()}
    fixed = {name: learned.pop(name) for name in _FIXED}
    return State(learned, zeroed(_ADAM.init, learned), fixed)


def stains(size: tuple[int, ...], rng: np.random.Generator) -> Any:
    """Patterns of light and dark at every scale, for what fast frames lack: grain and gloss."""
    fields = np.ones((_STAINS, *size, 3), np.float32)
    for field in fields[1:]:
        for step in 1, 2, 4, 8, 24:
            coarse = rng.standard_normal([side // step + 1 for side in size], np.float32)
            smooth = Image.fromarray(coarse).resize((size[1], size[0]), Image.Resampling.BILINEAR)
            field += rng.uniform(0.0, 0.07 if step > 2 else 0.04) * np.array(smooth)[..., None]
        field += rng.uniform(0.0, 0.02) * rng.standard_normal(field.shape, np.float32)
    return estimator.patches(fields, *size)


@jax.jit
def glance(learned: Arrays, fixed: Arrays, stained: Any, batch: Batch) -> jax.Array:
    gains = jnp.tile(batch.gains, estimator.PATCH_SIZE // 3)[:, None]
    pixels = batch.patches * stained[batch.stains] * gains
    one_hots = jax.nn.one_hot(batch.task_ids, len(fixed["guess_mean"]))
    return estimator.guess(jnp, learned | fixed, pixels, batch.obs[:, :HAND_SIZE], one_hots)


@jax.jit
def update(state: State, stained: Any, batch: Batch, learning_rate: Any) -> tuple[State, Any]:
    """One step. Also give the mean distances from the object and from the goal, in metres."""

    def loss(learned: Arrays) -> tuple[jax.Array, jax.Array]:
        errors = glance(learned, state.fixed, stained, batch) - batch.obs[:, estimator.GUESSED]
        # Nearly the absolute error, so that the last millimetres count as much as the first.
        value = (_IMPORTANCE * jnp.sqrt((errors / estimator.REACH) ** 2 + 4e-4)).sum(axis=1).mean()
        return value, jnp.linalg.norm(jnp.stack([errors[:, :3], errors[:, -3:]]), axis=2).mean(1)

    gradients, distances = jax.grad(loss, has_aux=True)(state.learned)
    directions, optimiser = _ADAM.update(_LIMIT.update(gradients, ())[0], state.optimiser)
    learned = jax.tree.map(lambda p, d: p - learning_rate * d, state.learned, directions)
    return State(learned, optimiser, state.fixed), distances
