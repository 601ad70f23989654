"""SAC's state, losses and update, as pure functions (Haarnoja et al., arXiv 1812.05905).

Each task has its own temperature, as in MT-SAC (Yu et al., arXiv 1910.10897). Targets sum several
rewards with no off-policy correction, and take the entropy bonus at the bootstrap alone.
"""

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.learn.explorer import Anchors
from handiwork.learn.networks import Mlp, Params, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import stored_as

Metrics = dict[str, jax.Array]

LOG_STD_RANGE = (-20.0, 2.0)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What the compiled update depends on."""

    widths: tuple[int, ...]
    initialisation: str
    critic_layer_norm: bool
    num_critics: int
    tau: float
    actor_every: int
    initial_temperature: float
    target_entropy: float  # per action dimension
    heads: int = 1
    tune_temperature: bool = True
    target_every: int = 1
    optimistic: bool = False

    @classmethod
    def of(cls, config: object, **others: Any) -> Self:
        """From a resolved config's settings of the same names."""
        names = (field.name for field in fields(cls))
        own = {name: getattr(config, name) for name in names if hasattr(config, name)}
        return cls(**own | others)


@stored_as("acting critics targets acting_adam critic_adam updates")
class State(NamedTuple):
    acting: Params  # actor, log_temperature (tasks,)
    critics: tuple[Params, ...]
    targets: tuple[Params, ...]
    acting_adam: Any
    critic_adam: Any
    updates: Any


class Batch(NamedTuple):
    """Transitions as the networks see them, of shape (batch, ...)."""

    inputs: Any
    task_ids: Any
    actions: Any
    rewards: Any
    discounts: Any
    next_inputs: Any
    noise: Any  # standard normal, shaped like the actions
    next_noise: Any
    anchors: Anchors | None = None  # with actions for outputs
    pairs: tuple[Any, Any] | None = None  # other inputs, and an expert's actions on them


class Schedule(NamedTuple):
    """What follows a schedule."""

    actor_rate: Any
    critic_rate: Any
    cloning_weight: Any = 0.0
    critic_trusted: Any = 1.0  # 0 while it warms up, when the actor only clones


def _actor(recipe: Recipe, actions: int) -> Mlp:
    return Mlp(recipe.widths, recipe.heads * 2 * actions)


def _critic(recipe: Recipe) -> Mlp:
    return Mlp(recipe.widths, recipe.heads, recipe.critic_layer_norm)


def initial_state(
    recipe: Recipe, inputs: int, actions: int, tasks: int, rng: np.random.Generator
) -> State:
    draw = partial(initial_params, last_gain=0.01, scheme=recipe.initialisation, rng=rng)
    acting = {
        "actor": draw(_actor(recipe, actions), inputs),
        "log_temperature": np.full(tasks, math.log(recipe.initial_temperature), np.float32),
    }
    critics = tuple(draw(_critic(recipe), inputs + actions) for _ in range(recipe.num_critics))
    adams = fresh_adam(acting), fresh_adam(critics)
    return State(acting, critics, critics, *adams, np.int32(0))


def _own_head(recipe: Recipe, outputs: Any, task_ids: jax.Array) -> jax.Array:
    if recipe.heads == 1:
        return outputs
    heads = outputs.reshape(len(outputs), recipe.heads, -1)
    return (heads * jax.nn.one_hot(task_ids, recipe.heads)[..., None]).sum(axis=1)


def sample(
    recipe: Recipe, actor: Params, inputs: jax.Array, task_ids: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Squashed Gaussian actions, and their log-densities."""
    outputs = _own_head(recipe, _actor(recipe, noise.shape[-1]).apply(actor, inputs), task_ids)
    means, log_std = jnp.split(outputs, 2, axis=-1)
    log_std = jnp.clip(log_std, *LOG_STD_RANGE)
    draws = means + jnp.exp(log_std) * noise
    log_slopes = 2.0 * (math.log(2.0) - draws - jax.nn.softplus(-2.0 * draws))  # log(1 - tanh²)
    log_probs = -0.5 * (noise**2 + math.log(2 * math.pi)) - log_std - log_slopes
    return jnp.tanh(draws), log_probs.sum(axis=-1)


def q_values(
    recipe: Recipe, critics: tuple[Params, ...], inputs: Any, task_ids: Any, actions: Any
) -> jax.Array:
    """Shape (critics, batch). On a CPU, separate networks run faster than one under ``vmap``."""
    joined = jnp.concatenate([inputs, actions], axis=-1)
    outputs = (_critic(recipe).apply(critic, joined) for critic in critics)
    return jnp.stack([_own_head(recipe, output, task_ids)[:, 0] for output in outputs])


def critic_targets(recipe: Recipe, state: State, batch: Batch) -> jax.Array:
    ahead = batch.next_inputs, batch.task_ids
    actions, log_probs = sample(recipe, state.acting["actor"], *ahead, batch.next_noise)
    values = q_values(recipe, state.targets, *ahead, actions).min(axis=0)
    temperatures = jnp.exp(state.acting["log_temperature"])[batch.task_ids]
    return batch.rewards + batch.discounts * (values - temperatures * log_probs)


def critic_loss(
    recipe: Recipe, critics: tuple[Params, ...], batch: Batch, targets: jax.Array
) -> tuple[jax.Array, Metrics]:
    values = q_values(recipe, critics, batch.inputs, batch.task_ids, batch.actions)
    loss = ((values - targets) ** 2).mean()
    return loss, {"losses/qf_loss": loss, "losses/qf_values": values.mean()}


def acting_loss(
    recipe: Recipe, acting: Params, critics: tuple[Params, ...], batch: Batch, schedule: Schedule
) -> tuple[jax.Array, Metrics]:
    """The actor's loss plus the temperatures'; neither reaches the other's parameters."""
    actions, log_probs = sample(recipe, acting["actor"], batch.inputs, batch.task_ids, batch.noise)
    values = q_values(recipe, critics, batch.inputs, batch.task_ids, actions).min(axis=0)
    log_temperatures = acting["log_temperature"][batch.task_ids]
    temperatures = jax.lax.stop_gradient(jnp.exp(log_temperatures))
    actor_loss = (temperatures * log_probs - values).mean()
    surplus = -jax.lax.stop_gradient(log_probs) - recipe.target_entropy * actions.shape[-1]
    temperature_loss = (log_temperatures * surplus).mean()
    total = actor_loss + recipe.tune_temperature * temperature_loss
    if anchors := batch.anchors:
        modes, _ = sample(recipe, acting["actor"], batch.inputs, batch.task_ids, 0.0 * batch.noise)
        cloning = (anchors.known * ((modes - anchors.outputs) ** 2).sum(axis=-1)).mean()
        total = schedule.critic_trusted * total + schedule.cloning_weight * cloning
    if batch.pairs:
        inputs, wanted = batch.pairs
        modes, _ = sample(recipe, acting["actor"], inputs, batch.task_ids, 0.0 * wanted)
        total += schedule.cloning_weight * ((modes - wanted) ** 2).mean()
    return total, {
        "losses/actor_loss": actor_loss,
        "losses/alpha_loss": temperature_loss,
        "alpha": temperatures.mean(),
        "entropy": -log_probs.mean(),
    }


@partial(jax.jit, static_argnums=0)
def update(
    recipe: Recipe, state: State, batches: Batch, schedule: Schedule
) -> tuple[State, Metrics]:
    """Take a gradient step on each batch of shape (updates, batch, ...).

    Each metric is a pair: its sum, and how many steps measured it. The actor may sit all out.
    """

    move = partial(descend, optimistic=recipe.optimistic)

    def counted(metrics: Metrics) -> Metrics:
        return {name: jnp.array([value, 1.0]) for name, value in metrics.items()}

    def update_acting(state: State, batch: Batch) -> tuple[Params, Any, Metrics]:
        gradient = jax.grad(partial(acting_loss, recipe), has_aux=True)
        gradients, metrics = gradient(state.acting, state.critics, batch, schedule)
        acting, adam = move(state.acting, state.acting_adam, gradients, schedule.actor_rate)
        return acting, adam, counted(metrics)

    def keep_acting(state: State, batch: Batch) -> tuple[Params, Any, Metrics]:
        names = ("losses/actor_loss", "losses/alpha_loss", "alpha", "entropy")
        return state.acting, state.acting_adam, dict.fromkeys(names, jnp.zeros(2))

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        gradient = jax.grad(partial(critic_loss, recipe), has_aux=True)
        gradients, metrics = gradient(state.critics, batch, critic_targets(recipe, state, batch))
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

    state, metrics = jax.lax.scan(step, state, batches)
    return state, {name: pairs.sum(axis=0) for name, pairs in metrics.items()}
