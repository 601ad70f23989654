"""A step of Adam or Optimistic Adam. The caller gives the rate, so no schedule is compiled in."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.learn.networks import zeroed

_B1, _B2, _EPSILON = 0.9, 0.999, 1e-8
_ADAM = optax.scale_by_adam(_B1, _B2, _EPSILON)


def fresh_adam(params: Any) -> Any:
    return zeroed(_ADAM.init, params)


def descend(
    params: Any,
    adam: Any,
    gradients: Any,
    rate: Any,
    optimistic: bool = False,
    weight_decay: float = 0.0,
    b2: float = _B2,
    epsilon: float = _EPSILON,
    max_norm: float | None = None,
) -> tuple[Any, Any]:
    """The new parameters and moments.

    Optimistic Adam is from Daskalakis et al., arXiv 1711.00141. Optax's own is plain in its first
    step, which is the only step of an optimiser that is made anew for each.
    """
    if weight_decay:
        gradients = jax.tree.map(lambda g, p: g + weight_decay * p, gradients, params)
    if max_norm is not None:
        gradients = optax.clip_by_global_norm(max_norm).update(gradients, ())[0]
    directions, moved = optax.scale_by_adam(_B1, b2, epsilon).update(gradients, adam)
    if optimistic:
        correction = jnp.sqrt(_unbiased(_B2, moved.count)) / _unbiased(_B1, moved.count)
        directions = jax.tree.map(
            lambda now, before: correction * (2.0 * now - before), _ratios(moved), _ratios(adam)
        )
    return jax.tree.map(lambda p, d: p - rate * d, params, directions), moved


def _unbiased(decay: float, count: Any) -> Any:
    return -jnp.expm1(count * np.float32(np.log(decay)))


def _ratios(adam: Any) -> Any:
    return jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + _EPSILON), adam.mu, adam.nu)
