"""Generalised advantage estimation (Schulman et al., arXiv 1506.02438), and per-task scaling."""

import jax
import jax.numpy as jnp


def generalised_advantages(
    rewards: jax.Array,
    values: jax.Array,
    next_values: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    gamma: float,
    gae_lambda: float,
) -> jax.Array:
    """Advantages for arrays of shape (time, envs).

    ``next_values`` are those of the true next observations, before any autoreset. A time limit
    bootstraps from them and a termination does not; either one ends the trace.
    """
    errors = rewards + gamma * jnp.where(terminated, 0.0, next_values) - values
    decays = jnp.where(terminated | truncated, 0.0, gamma * gae_lambda)

    def earlier(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        advantage = step[0] + step[1] * later
        return advantage, advantage

    return jax.lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, decays), reverse=True)[1]


def moments_by_task(
    values: jax.Array, task_ids: jax.Array, num_tasks: int
) -> tuple[jax.Array, jax.Array]:
    """Each task's mean and variance of flat ``values``. Those of task -1 are left out."""
    counts = jnp.maximum(jax.ops.segment_sum(jnp.ones_like(values), task_ids, num_tasks), 1.0)
    means = jax.ops.segment_sum(values, task_ids, num_tasks) / counts
    squares = jax.ops.segment_sum((values - means[task_ids]) ** 2, task_ids, num_tasks)
    return means, squares / counts
