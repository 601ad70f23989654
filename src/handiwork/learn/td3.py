"""Twin delayed DDPG (Fujimoto et al., arXiv 1802.09477): its state, losses and update.

With a ``q_weight`` and a cloning loss it is TD3+BC (Fujimoto and Gu, arXiv 2106.06860).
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
from handiwork.learn.actor_critic import Agent, BaseRecipe, Batch, Metrics, Schedule, q_values
from handiwork.learn.networks import Params, dense_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import stored_as
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers, forward
from handiwork.sim.pool import Ints


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    exploration_noise: float
    policy_noise: float
    noise_clip: float
    saturation_penalty: float = 0.0
    q_weight: float | None = None  # if given, the actor's Q values are normalised to this size
    actor_decay: float = 0.0
    critic_decay: float = 0.0
    critic_clip: float | None = None


@stored_as("actor critics target_actor target_critics actor_adam critic_adam updates")
class State(NamedTuple):
    actor: Params
    critics: tuple[Params, ...]
    target_actor: Params
    target_critics: tuple[Params, ...]
    actor_adam: Any
    critic_adam: Any
    updates: Any


def _outputs(recipe: Recipe, actor: Params, batch: Batch, inputs: Any) -> jax.Array:
    """The actor's actions before their tanh."""
    return actor_critic.own_head(recipe, actor, inputs, batch.task_ids, batch.actions.shape[-1])


def critic_targets(recipe: Recipe, state: State, batch: Batch) -> jax.Array:
    """Clipped double Q-learning, with target policy smoothing."""
    noise = jnp.clip(recipe.policy_noise * batch.next_noise, -recipe.noise_clip, recipe.noise_clip)
    best = jnp.tanh(_outputs(recipe, state.target_actor, batch, batch.next_inputs))
    ahead = (best + noise).clip(-1.0, 1.0)
    values = q_values(recipe, state.target_critics, batch.next_inputs, batch.task_ids, ahead)
    return batch.rewards + batch.discounts * values.min(axis=0)


def actor_loss(
    recipe: Recipe, actor: Params, critic: Params, batch: Batch, schedule: Schedule
) -> jax.Array:
    def best_actions(inputs: jax.Array) -> jax.Array:
        return jnp.tanh(_outputs(recipe, actor, batch, inputs))

    outputs = _outputs(recipe, actor, batch, batch.inputs)
    values = q_values(recipe, (critic,), batch.inputs, batch.task_ids, jnp.tanh(outputs))
    loss = -values.mean()
    if recipe.q_weight is not None:
        loss = recipe.q_weight * loss / (jax.lax.stop_gradient(jnp.abs(values).mean()) + 1e-8)
    if recipe.saturation_penalty:  # a saturated tanh passes no gradient, so the actor would stick
        loss += recipe.saturation_penalty * (outputs**2).mean()
    return actor_critic.with_cloning(loss, best_actions, batch, schedule)


@partial(jax.jit, static_argnums=0)
def update(
    recipe: Recipe, state: State, batches: Batch, schedule: Schedule
) -> tuple[State, Metrics]:
    move = partial(descend, optimistic=recipe.optimistic)
    move_actor = partial(move, rate=schedule.actor_rate, weight_decay=recipe.actor_decay)
    move_critics = partial(move, rate=schedule.critic_rate, weight_decay=recipe.critic_decay)

    def update_actor(state: State, batch: Batch) -> tuple[State, jax.Array]:
        gradient = jax.value_and_grad(partial(actor_loss, recipe))
        loss, gradients = gradient(state.actor, state.critics[0], batch, schedule)
        actor, adam = move_actor(state.actor, state.actor_adam, gradients)
        targets = optax.incremental_update(
            (actor, state.critics), (state.target_actor, state.target_critics), recipe.tau
        )
        state = state._replace(target_actor=targets[0], target_critics=targets[1])
        return state._replace(actor=actor, actor_adam=adam), jnp.array([loss, 1.0])

    def step(state: State, batch: Batch) -> tuple[State, Metrics]:
        gradient = jax.grad(partial(actor_critic.critic_loss, recipe), has_aux=True)
        gradients, metrics = gradient(state.critics, batch, critic_targets(recipe, state, batch))
        if recipe.critic_clip:  # before the weight decay, whereas `descend` would clip after it
            gradients, _ = optax.clip_by_global_norm(recipe.critic_clip).update(gradients, None)
        critics, adam = move_critics(state.critics, state.critic_adam, gradients)
        due = state.updates % recipe.actor_every == 0
        state = state._replace(critics=critics, critic_adam=adam, updates=state.updates + 1)
        state, loss = jax.lax.cond(due, update_actor, lambda s, _: (s, jnp.zeros(2)), state, batch)
        return state, actor_critic.counted(metrics) | {"losses/actor_loss": loss}

    return actor_critic.scan_updates(step, state, batches)


class TD3(Agent):
    learned: State

    def __init__(
        self, recipe: Recipe, inputs: int, actions: int, tasks: int, rng: np.random.Generator
    ) -> None:
        self._recipe, self._rng = recipe, rng
        actor, critics = actor_critic.initial_networks(recipe, inputs, actions, actions, rng)
        adams = fresh_adam(actor), fresh_adam(critics)
        self.learned = State(actor, critics, actor, critics, *adams, np.int32(0))

    def learn(self, batches: Batch, schedule: Schedule) -> Metrics:
        noise = self._rng.standard_normal(batches.actions.shape, np.float32)
        batches = batches._replace(next_noise=noise)
        jax.block_until_ready(self.learned)  # so that no more than one call waits in memory
        self.learned, metrics = update(self._recipe, self.learned, batches, schedule)
        return metrics

    def explore(self, inputs: Float32s, task_ids: Ints | None = None) -> tuple[Float32s, float]:
        std = self._recipe.exploration_noise
        actions = np.tanh(forward(self.actor(), inputs, task_ids, self._recipe.heads))
        noise = self._rng.standard_normal(actions.shape, np.float32)
        return np.clip(actions + std * noise, -1.0, 1.0), math.log(max(std, 1e-6))

    def actor(self) -> Layers:
        return self._layers(self.learned.actor)

    def start_from(self, layers: Layers, log_std: Float32s | None = None) -> None:
        """The exploration noise is a setting, so ``log_std`` goes unused."""
        *hidden, last = layers
        copies = len(self.actor()[-1][1]) // len(last[1])  # one head may start them all
        actor = dense_params([*hidden, (np.tile(last[0], copies), np.tile(last[1], copies))])
        self.learned = self.learned._replace(actor=actor, target_actor=actor)
