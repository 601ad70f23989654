"""PPO's clipped objective, for continuous and discrete actions alike."""

import jax
import jax.numpy as jnp


def clipped_surrogate(
    log_ratio: jax.Array, advantages: jax.Array, clip_range: float
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """The loss, and metrics."""
    ratio = jnp.exp(log_ratio)
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    loss = -jnp.minimum(ratio * advantages, clipped * advantages).mean()
    return loss, {
        "losses/policy_loss": loss,
        "losses/approx_kl": (ratio - 1 - log_ratio).mean(),
        "losses/clip_fracs": (ratio != clipped).mean(dtype=jnp.float32),
    }
