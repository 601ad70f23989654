"""Soft actor-critic (Haarnoja et al., arXiv 1812.05905): its state, losses and update.

Each task has its own temperature, as in MT-SAC (Yu et al., arXiv 1910.10897). Targets are n-step
returns with no off-policy correction, and take the entropy bonus at the bootstrap alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.learn.actor_critic import (
    Agent,
    BaseRecipe,
    Batch,
    Metrics,
    Schedule,
    counted,
    critic_loss,
    initial_networks,
    own_head,
    q_values,
    scan_updates,
    with_cloning,
)
from handiwork.learn.networks import Params, dense_layers, dense_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.pcgrad import projected_gradient
from handiwork.learn.stored import stored_as
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import mlp, orthogonal_mixture
from handiwork.policy.network import Layers, own_heads
from handiwork.sim.pool import Ints

LOG_STD_RANGE = (-20.0, 2.0)


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    initial_temperature: float = field(compare=False)  # so another value compiles nothing anew
    target_entropy: float  # per action dimension
    tune_temperature: bool = True
    target_every: int = 1
    # Targets take the lower of two random critics, and the actor their mean, as in REDQ and RLPD.
    ensemble: bool = False
    pcgrad: bool = False  # a batch then has equally many rows of each task, in order


@stored_as("acting critics targets acting_adam critic_adam updates")
class State(NamedTuple):
    acting: Params  # actor, log_temperature (tasks,)
    critics: tuple[Params, ...]
    targets: tuple[Params, ...]
    acting_adam: Any
    critic_adam: Any
    updates: Any


def initial_state(
    recipe: Recipe, inputs: int, actions: int, tasks: int, rng: np.random.Generator
) -> State:
    actor, critics = initial_networks(recipe, inputs, actions, 2 * actions, rng)
    log_temperature = np.full(tasks, math.log(recipe.initial_temperature), np.float32)
    acting = {"actor": actor, "log_temperature": log_temperature}
    return State(acting, critics, critics, fresh_adam(acting), fresh_adam(critics), np.int32(0))


def sample(
    recipe: Recipe, actor: Params, inputs: jax.Array, task_ids: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Squashed Gaussian actions, and their log-densities."""
    outputs = own_head(recipe, actor, inputs, task_ids, 2 * noise.shape[-1])
    means, log_std = jnp.split(outputs, 2, axis=-1)
    log_std = jnp.clip(log_std, *LOG_STD_RANGE)
    draws = means + jnp.exp(log_std) * noise
    log_slopes = 2.0 * (math.log(2.0) - draws - jax.nn.softplus(-2.0 * draws))  # log(1 - tanh²)
    log_probs = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_std - log_slopes
    return jnp.tanh(draws), log_probs.sum(axis=-1)


def _consulted(critics: tuple[Params, ...], batch: Batch) -> tuple[Params, ...]:
    if batch.subset is None:
        return critics
    return tuple(jax.tree.map(partial(jax.lax.select_n, one), *critics) for one in batch.subset)


def critic_targets(recipe: Recipe, state: State, batch: Batch) -> jax.Array:
    ahead = batch.next_inputs, batch.task_ids
    actions, log_probs = sample(recipe, state.acting["actor"], *ahead, batch.next_noise)
    values = q_values(recipe, _consulted(state.targets, batch), *ahead, actions).min(axis=0)
    temperatures = jnp.exp(state.acting["log_temperature"])[batch.task_ids]
    return batch.rewards + batch.discounts * (values - temperatures * log_probs)


def acting_loss(
    recipe: Recipe, acting: Params, critics: tuple[Params, ...], batch: Batch, schedule: Schedule
) -> tuple[jax.Array, Metrics]:
    """The actor's loss plus the temperatures'; neither reaches the other's parameters."""

    def best_actions(inputs: jax.Array) -> jax.Array:
        return sample(recipe, acting["actor"], inputs, batch.task_ids, 0.0 * batch.noise)[0]

    actions, log_probs = sample(recipe, acting["actor"], batch.inputs, batch.task_ids, batch.noise)
    values = q_values(recipe, _consulted(critics, batch), batch.inputs, batch.task_ids, actions)
    values = values.mean(axis=0) if recipe.ensemble else values.min(axis=0)
    log_temperatures = acting["log_temperature"][batch.task_ids]
    temperatures = jax.lax.stop_gradient(jnp.exp(log_temperatures))
    actor_loss = (temperatures * log_probs - values).mean()
    surplus = -jax.lax.stop_gradient(log_probs) - recipe.target_entropy * actions.shape[-1]
    temperature_loss = (log_temperatures * surplus).mean()
    total = actor_loss + recipe.tune_temperature * temperature_loss
    return with_cloning(total, best_actions, batch, schedule), {
        "losses/actor_loss": actor_loss,
        "losses/alpha_loss": temperature_loss,
        "alpha": temperatures.mean(),
        "entropy": -log_probs.mean(),
    }


def _gradient(loss: Callable[..., Any], params: Any, batch: Batch, *more: Any) -> tuple[Any, Any]:
    """Of ``loss(params, batch, *more)``, where ``more`` has a row for each of the batch's."""
    if batch.order is None:
        gradients, metrics = jax.grad(loss, has_aux=True)(params, batch, *more)
        return gradients, metrics

    def one_task(params: Any, rows: Any) -> Any:
        return loss(params, rows[0]._replace(subset=batch.subset), *rows[1:])

    rows = batch._replace(subset=None, order=None), *more
    return projected_gradient(one_task, params, rows, batch.order)


@partial(jax.jit, static_argnums=0)
def update(
    recipe: Recipe, state: State, batches: Batch, schedule: Schedule
) -> tuple[State, Metrics]:
    move = partial(descend, optimistic=recipe.optimistic)

    def update_acting(state: State, batch: Batch) -> tuple[Params, Any, Metrics]:
        def loss(acting: Params, batch: Batch) -> tuple[jax.Array, Metrics]:
            return acting_loss(recipe, acting, state.critics, batch, schedule)

        gradients, metrics = _gradient(loss, state.acting, batch)
        acting, adam = move(state.acting, state.acting_adam, gradients, schedule.actor_rate)
        return acting, adam, counted(metrics)

    def keep_acting(state: State, batch: Batch) -> tuple[Params, Any, Metrics]:
        names = ("losses/actor_loss", "losses/alpha_loss", "alpha", "entropy")
        return state.acting, state.acting_adam, dict.fromkeys(names, jnp.zeros(2))

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        wanted = critic_targets(recipe, state, batch)
        gradients, metrics = _gradient(partial(critic_loss, recipe), state.critics, batch, wanted)
        critics, critic_adam = move(
            state.critics, state.critic_adam, gradients, schedule.critic_rate
        )
        tau: Any = recipe.tau
        if recipe.target_every > 1:
            tau *= state.updates % recipe.target_every == 0
        targets = optax.incremental_update(critics, state.targets, tau)
        if recipe.actor_every == 1:
            acting, adam, more = update_acting(state, batch)
        else:
            due = state.updates % recipe.actor_every == 0
            acting, adam, more = jax.lax.cond(due, update_acting, keep_acting, state, batch)
        state = State(acting, critics, targets, adam, critic_adam, state.updates + 1)
        return state, counted(metrics) | more

    return scan_updates(step, state, batches)


class SAC(Agent):
    learned: State

    def __init__(
        self, recipe: Recipe, inputs: int, actions: int, tasks: int, rng: np.random.Generator
    ) -> None:
        self._recipe, self._rng = recipe, rng
        self.learned = initial_state(recipe, inputs, actions, tasks, rng)

    def learn(self, batches: Batch, schedule: Schedule) -> Metrics:
        noise, next_noise = self._rng.standard_normal((2, *batches.actions.shape), np.float32)
        batches = batches._replace(noise=noise, next_noise=next_noise)
        if self._recipe.ensemble and self._recipe.num_critics > 2:
            order = self._rng.random((len(noise), self._recipe.num_critics)).argsort(axis=1)
            batches = batches._replace(subset=order[:, :2].astype(np.int32))
        if self._recipe.pcgrad:
            tasks = len(self.learned.acting["log_temperature"])
            batches = batches._replace(order=self._rng.random((len(noise), tasks)).argsort(axis=1))
        jax.block_until_ready(self.learned)  # so that no more than one call waits in memory
        self.learned, metrics = update(self._recipe, self.learned, batches, schedule)
        return metrics

    def explore(self, inputs: Float32s, task_ids: Ints | None = None) -> tuple[Float32s, Float32s]:
        layers = self._layers(self.learned.acting["actor"])
        outputs = (orthogonal_mixture if self._recipe.experts else mlp)(layers, inputs)
        means, log_std = np.split(own_heads(outputs, task_ids, self._recipe.heads), 2, axis=-1)
        log_std = log_std.clip(*LOG_STD_RANGE)
        noise = self._rng.standard_normal(means.shape, np.float32)
        return np.tanh(means + np.exp(log_std) * noise), log_std

    def actor(self) -> Layers:
        *hidden, last = self._layers(self.learned.acting["actor"])
        kernel, bias = (self._halves(a)[..., 0, :].reshape(*a.shape[:-1], -1) for a in last)
        return [*hidden, (kernel, bias)]

    def start_from(self, layers: Layers, log_std: Float32s) -> None:
        kernel, bias = dense_layers(self.learned.acting["actor"])[-1]
        for ours, theirs in zip((kernel, bias), layers[-1], strict=True):
            self._halves(ours)[..., 0, :] = theirs.reshape(*theirs.shape[:-1], -1, len(log_std))
        self._halves(bias)[:, 1] = log_std
        self.learned.acting["actor"] = dense_params([*layers[:-1], (kernel, bias)])

    def _halves(self, array: Float32s) -> Float32s:
        """A view of the actor's last kernel or bias as (..., heads, mean or log std, actions)."""
        return array.reshape(*array.shape[:-1], self._recipe.heads, 2, -1)
