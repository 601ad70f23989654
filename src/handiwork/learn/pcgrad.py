"""PCGrad (Yu et al., arXiv 2001.06782): no task's gradient may point against another's."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def surgery_weights(gram: jax.Array, order: jax.Array) -> jax.Array:
    """What each task's gradient counts for in the mean of the projected ones.

    A projected gradient stays a combination of the original ones, so their dot products, ``gram``,
    are all that is needed. They are projected against in this ``order``.
    """
    own = jnp.eye(len(gram))

    def project(mixes: jax.Array, other: jax.Array) -> tuple[jax.Array, None]:
        conflicts = jnp.minimum(mixes @ gram[other], 0.0) * (1.0 - own[other])
        return mixes - jnp.outer(conflicts / (gram[other, other] + 1e-20), own[other]), None

    return jax.lax.scan(project, own, order)[0].mean(axis=0)


def projected_gradient(
    loss: Callable[..., Any], params: Any, rows: Any, order: jax.Array
) -> tuple[Any, Any]:
    """As ``jax.grad(loss, has_aux=True)(params, rows)``, for equally many rows of each task."""
    by_task = jax.tree.map(lambda array: array.reshape(len(order), -1, *array.shape[1:]), rows)
    gradients, metrics = jax.vmap(jax.grad(loss, has_aux=True), (None, 0))(params, by_task)
    flat = (leaf.reshape(len(order), -1) for leaf in jax.tree.leaves(gradients))
    weights = surgery_weights(jnp.asarray(sum(leaf @ leaf.T for leaf in flat)), order)
    combined = jax.tree.map(lambda leaf: jnp.tensordot(weights, leaf, 1), gradients)
    return combined, jax.tree.map(jnp.mean, metrics)
