"""The step of TRPO (Schulman et al., arXiv 1502.05477): a natural gradient, and a line search."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg


def gaussian_kl(old_means: Any, old_log_std: Any, means: Any, log_std: Any) -> jax.Array:
    """From the old distributions to the new, summed over the last axis."""
    squares = (jnp.exp(2 * old_log_std) + (means - old_means) ** 2) * jnp.exp(-2 * log_std)
    return jnp.asarray(log_std - old_log_std + 0.5 * (squares - 1)).sum(axis=-1)


def trust_region_step(
    gain: Callable[[Any], Any],
    divergence: Callable[[Any], Any],
    params: Any,
    max_kl: Any,
    *,
    damping: float,
    conjugate_steps: int,
    backtracks: int,
    backtrack_ratio: float,
) -> tuple[Any, dict[str, Any]]:
    """Parameters with a higher ``gain`` and a ``divergence`` within the limit, or the old ones."""
    start, unravel = ravel_pytree(params)
    slope = jax.grad(lambda flat: divergence(unravel(flat)))

    def fisher(vector: jax.Array) -> Any:
        return jax.jvp(slope, (start,), (vector,))[1] + damping * vector

    first, gradient = jax.value_and_grad(lambda flat: gain(unravel(flat)))(start)
    direction, _ = cg(fisher, gradient, maxiter=conjugate_steps)
    step = direction * jnp.sqrt(2 * max_kl / (jnp.abs(direction @ gradient) + 1e-12))

    def shorten(search: Any) -> Any:
        flat = start + backtrack_ratio ** search[0] * step
        kl = divergence(unravel(flat))
        return search[0] + 1, (gain(unravel(flat)) > first) & (kl <= max_kl), flat, kl

    tries, found, flat, kl = jax.lax.while_loop(
        lambda search: ~search[1] & (search[0] < backtracks),
        shorten,
        (0, jnp.array(False), start, jnp.zeros(())),
    )
    metrics = {"losses/approx_kl": jnp.where(found, kl, 0.0), "metrics/line_search_tries": tries}
    return unravel(jnp.where(found, flat, start)), metrics
