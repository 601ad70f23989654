"""What all variants of PPO share: the clipped objective, and the loop over minibatches."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import optax

from handiwork.learn.optimisers import descend

Metrics = dict[str, jax.Array]
S = TypeVar("S")
_Loop = tuple[Any, Any, jax.Array, Metrics]  # state, steps taken, last KL, summed metrics


def clipped_surrogate(
    log_ratio: jax.Array, advantages: jax.Array, clip_range: float
) -> tuple[jax.Array, Metrics]:
    """The policy's loss and its metrics, for continuous and discrete actions alike."""
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    loss = -jnp.minimum(ratio * advantages, clipped * advantages).mean()
    return loss, {
        "losses/policy_loss": loss,
        "losses/approx_kl": (ratio - 1 - log_ratio).mean(),
        "losses/clip_fracs": (ratio != clipped).mean(dtype=jnp.float32),
    }


def bounds_loss(means: jax.Array) -> jax.Array:
    """The squared excess of mean actions over [-1, 1]."""
    return (jax.nn.relu(jnp.abs(means) - 1.0) ** 2).sum(-1).mean()


def clipped_apart(gradients: dict[str, Any], max_norm: float) -> dict[str, Any]:
    """The actor's and the critic's, each by its own norm."""
    limit = optax.clip_by_global_norm(max_norm)
    return {name: limit.update(part, ())[0] for name, part in gradients.items()}


def descend_at_rates(
    params: dict[str, Any], adam: Any, gradients: Any, rates: dict[str, Any], **options: Any
) -> tuple[dict[str, Any], Any]:
    """As `descend`, with a learning rate for each entry of ``params``."""
    steps, adam = descend(optax.tree.zeros_like(params), adam, gradients, 1.0, **options)
    return {n: optax.tree.add_scale(params[n], rates[n], steps[n]) for n in params}, adam


def run_minibatches(
    step: Callable[[S, jax.Array], tuple[S, Metrics]],
    state: S,
    minibatches: jax.Array,
    target_kl: float | None = None,
) -> tuple[S, Metrics, jax.Array]:
    """Call ``step`` on each row of sample indices, until one's KL divergence passes the target.

    ``step`` takes a gradient step, and its metrics include those of `clipped_surrogate`. Return the
    last state, the mean metrics and the number of steps taken.
    """
    step = jax.jit(step, inline=True)  # so that the two uses below trace it once
    zeros = optax.tree.zeros_like(jax.eval_shape(step, state, minibatches[0])[1])
    kl_limit = math.inf if target_kl is None else target_kl

    def going(loop: _Loop) -> jax.Array:
        return (loop[1] < len(minibatches)) & (loop[2] <= kl_limit)

    def advance(loop: _Loop) -> _Loop:
        state, count, _, totals = loop
        state, metrics = step(state, minibatches[count])
        return state, count + 1, metrics["losses/approx_kl"], optax.tree.add(totals, metrics)

    state, count, _, totals = jax.lax.while_loop(going, advance, (state, 0, jnp.zeros(()), zeros))
    return state, {name: total / count for name, total in totals.items()}, jnp.asarray(count)
