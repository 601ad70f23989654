"""The supervised part of behaviour cloning and DAgger: fit a network to labelled actions."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.algos.imitation.config import ImitationConfig
from handiwork.algos.imitation.dataset import LabelledDataset
from handiwork.files import Tree
from handiwork.learn.networks import Mlp, Params, dense_layers, dense_params, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import from_stored, stored_as, to_stored
from handiwork.policy.encoder import Encoder
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.pool import Pool

_STEPS_PER_CALL = 2**18  # of the compiled update; more would only cost memory


@stored_as("params optimiser")
class State(NamedTuple):
    params: Params
    optimiser: Any


def loss(config: ImitationConfig, params: Params, inputs: Any, labels: Any) -> jax.Array:
    outputs = jnp.asarray(Mlp(config.widths, labels.shape[-1]).apply(params, inputs))
    # Actions are clipped, so going past a label that is at its bound is no error.
    past = (jnp.abs(labels) >= 1.0) & (outputs * labels > 1.0)
    return optax.huber_loss(jnp.where(past, 0.0, outputs - labels), delta=config.huber_delta).mean()


@partial(jax.jit, static_argnums=0)
def update(
    config: ImitationConfig, state: State, inputs: Any, labels: Any, learning_rate: Any
) -> tuple[State, jax.Array]:
    """Take a gradient step on each batch of shape (updates, batch, ...); give the mean loss."""

    def step(state: State, batch: tuple[Any, Any]) -> tuple[State, jax.Array]:
        value, gradients = jax.value_and_grad(partial(loss, config))(state.params, *batch)
        return State(*descend(*state, gradients, learning_rate, b2=0.99)), value

    state, losses = jax.lax.scan(step, state, (inputs, labels))
    return state, losses.mean()


class Cloner:
    def __init__(
        self,
        config: ImitationConfig,
        pool: Pool,
        inputs: int,
        rng: np.random.Generator,
        start: NetworkPolicy | None,
    ) -> None:
        self._config, self._pool, self._rng = config, pool, rng
        if start:
            params = dense_params(start.layers)
        else:
            network = Mlp(config.widths, pool.sizes[1])
            params = initial_params(network, inputs, 0.01, config.initialisation, rng)
        self._learned = State(params, fresh_adam(params))

    def fit(
        self, data: LabelledDataset, encoder: Encoder, updates: int, progress: float, newest: float
    ) -> jax.Array:
        """Start the updates, and return their loss. The last call runs on in the background."""
        config = self._config
        most = max(_STEPS_PER_CALL // config.batch, 1)
        per_call = max(n for n in range(1, most + 1) if updates % n == 0)
        rate = np.float32(config.learning_rate_at(progress))
        for _ in range(updates // per_call):
            obs, task_ids, labels = data.sample((per_call, config.batch), self._rng, newest)
            inputs = encoder(obs, task_ids)
            jax.block_until_ready(self._learned)
            self._learned, value = update(config, self._learned, inputs, labels, rate)
        return value

    def policy(self, encoder: Encoder) -> NetworkPolicy:
        pool, layers = self._pool, dense_layers(self._learned.params)
        log_std = np.full((len(pool.tasks), pool.sizes[1]), np.log(self._config.noise), np.float32)
        return NetworkPolicy(
            pool.tasks, encoder, layers, log_std, pool.action_bounds, False, pool.hides_goal, True
        )

    def state(self) -> Tree:
        return to_stored(self._learned)

    def restore(self, state: Tree) -> None:
        self._learned = from_stored(self._learned, state)
