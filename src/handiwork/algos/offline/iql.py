"""Implicit Q-learning (Kostrikov et al., arXiv 2110.06169): its state, losses and update.

No action outside the data is ever valued. The actor is deterministic, and its advantages are
standardised in each batch, so that one temperature suits any scale of reward.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.learn import actor_critic
from handiwork.learn.actor_critic import Agent, BaseRecipe, Batch, Metrics, Schedule, own_head
from handiwork.learn.networks import Mlp, Params, dense_params, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import stored_as
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers, forward
from handiwork.sim.pool import Ints

_LARGEST_WEIGHT = 100.0


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    expectile: float
    inverse_temperature: float


@stored_as("params targets adam")
class State(NamedTuple):
    params: Params  # actor, value, critics
    targets: tuple[Params, ...]
    adam: Any


def expectile_loss(errors: jax.Array, expectile: float) -> jax.Array:
    return (jnp.where(errors > 0, expectile, 1.0 - expectile) * errors**2).mean()


def loss(
    recipe: Recipe, params: Params, targets: tuple[Params, ...], batch: Batch
) -> tuple[jax.Array, Metrics]:
    """The sum of three losses, each of which reaches one network alone."""

    def values(inputs: jax.Array) -> jax.Array:
        norm = recipe.critic_layer_norm
        return own_head(recipe, params["value"], inputs, batch.task_ids, 1, norm)[:, 0]

    taken = actor_critic.q_values(recipe, targets, batch.inputs, batch.task_ids, batch.actions)
    advantages = taken.min(axis=0) - values(batch.inputs)
    value_loss = expectile_loss(advantages, recipe.expectile)

    returns = batch.rewards + batch.discounts * jax.lax.stop_gradient(values(batch.next_inputs))
    critic_loss, metrics = actor_critic.critic_loss(recipe, params["critics"], batch, returns)

    standardised = jax.lax.stop_gradient(advantages / (advantages.std() + 1e-8))
    exponents = jnp.minimum(recipe.inverse_temperature * standardised, math.log(_LARGEST_WEIGHT))
    size = batch.actions.shape[-1]
    actions = jnp.tanh(own_head(recipe, params["actor"], batch.inputs, batch.task_ids, size))
    actor_loss = jax.nn.softmax(exponents) @ ((actions - batch.actions) ** 2).sum(axis=-1)
    metrics |= {"losses/value_loss": value_loss, "losses/actor_loss": actor_loss}
    return value_loss + critic_loss + actor_loss, metrics


@partial(jax.jit, static_argnums=0)
def update(recipe: Recipe, state: State, batches: Batch, rate: Any) -> tuple[State, Metrics]:
    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        gradient = jax.grad(partial(loss, recipe), has_aux=True)
        gradients, metrics = gradient(state.params, state.targets, batch)
        params, adam = descend(state.params, state.adam, gradients, rate)
        targets = optax.incremental_update(params["critics"], state.targets, recipe.tau)
        return State(params, targets, adam), actor_critic.counted(metrics)

    return actor_critic.scan_updates(step, state, batches)


class IQL(Agent):
    learned: State

    def __init__(
        self, recipe: Recipe, inputs: int, actions: int, tasks: int, rng: np.random.Generator
    ) -> None:
        self._recipe = recipe
        actor, critics = actor_critic.initial_networks(recipe, inputs, actions, actions, rng)
        value = initial_params(Mlp(recipe.widths, 1), inputs, 0.01, recipe.initialisation, rng)
        params = {"actor": actor, "value": value, "critics": critics}
        self.learned = State(params, critics, fresh_adam(params))

    def learn(self, batches: Batch, schedule: Schedule) -> Metrics:
        jax.block_until_ready(self.learned)  # so that no more than one call waits in memory
        self.learned, metrics = update(self._recipe, self.learned, batches, schedule.critic_rate)
        return metrics

    def explore(self, inputs: Float32s, task_ids: Ints | None = None) -> tuple[Float32s, float]:
        return np.tanh(forward(self.actor(), inputs)), -math.inf

    def actor(self) -> Layers:
        return self._layers(self.learned.params["actor"])

    def start_from(self, layers: Layers, log_std: Float32s) -> None:
        self.learned.params["actor"] = dense_params(layers)
