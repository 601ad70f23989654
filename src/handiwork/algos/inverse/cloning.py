"""Behavioural cloning, which pretrains an inner learner's actor."""

from typing import Any

import jax
import jax.numpy as jnp

from handiwork.learn.networks import Mlp, dense_params
from handiwork.learn.optimisers import descend
from handiwork.policy.network import Layers


@jax.jit
def clone(layers: Layers, adam: Any, inputs: Any, actions: Any, rate: Any) -> tuple[Any, Any, Any]:
    """A step of Adam on each batch of shape (updates, batch, ...); also the mean squared error."""
    network = Mlp(tuple(len(bias) for _, bias in layers[:-1]), actions.shape[-1])

    def error(layers: Layers, inputs: Any, actions: Any) -> jax.Array:
        outputs = jnp.asarray(network.apply(dense_params(layers), inputs))
        return ((jnp.tanh(outputs) - actions) ** 2).mean()

    def step(state: Any, batch: Any) -> tuple[Any, jax.Array]:
        loss, gradients = jax.value_and_grad(error)(state[0], *batch)
        return descend(state[0], state[1], gradients, rate), loss

    (layers, adam), losses = jax.lax.scan(step, (layers, adam), (inputs, actions))
    return layers, adam, losses.mean()
