"""The parts of a PPO update that RL² and MAML share."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.meta.config import MetaPPOConfig
from handiwork.learn.networks import Mlp
from handiwork.sim.pool import Ints


def critic_values(config: MetaPPOConfig, critic: Any, inputs: Any) -> jax.Array:
    return jnp.asarray(Mlp(config.widths, 1, layer_norm=True).apply(critic, inputs))[..., 0]


def minibatches(config: MetaPPOConfig, samples: int, rng: np.random.Generator) -> Ints:
    """A row of sample indices for each gradient step."""
    count = min(config.num_gradient_steps, samples)
    passes = [rng.permutation(samples) for _ in range(config.num_epochs)]
    return np.array(passes)[:, : samples - samples % count].reshape(-1, samples // count)
