"""TD3+BC as an inner learner (Fujimoto and Gu, arXiv 2106.06860).

Only expert pairs are cloned, and with a bc_weight of 0 it is TD3 with a normalised value.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.algos.inverse.config import InverseConfig
from handiwork.algos.inverse.inner import Batches, means_of
from handiwork.files import Tree
from handiwork.learn.networks import Mlp, Params, dense_layers, dense_params, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import from_stored, stored_as, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers, forward


@stored_as("actor critics target_actor target_critics actor_adam critic_adam updates")
class State(NamedTuple):
    actor: Params
    critics: tuple[Params, ...]
    target_actor: Params
    target_critics: tuple[Params, ...]
    actor_adam: Any
    critic_adam: Any
    updates: Any


def _actions(config: InverseConfig, actor: Params, inputs: Any, size: int) -> jax.Array:
    return jnp.tanh(jnp.asarray(Mlp(config.widths, size).apply(actor, inputs)))


def _values(config: InverseConfig, critics: Any, inputs: Any, actions: Any) -> jax.Array:
    network, joined = Mlp(config.widths, 1, config.critic_layer_norm), jnp.hstack([inputs, actions])
    return jnp.stack([jnp.asarray(network.apply(critic, joined))[:, 0] for critic in critics])


def critic_targets(config: InverseConfig, state: State, batch: Batches, noise: Any) -> jax.Array:
    ahead = _actions(config, state.target_actor, batch.next_inputs, noise.shape[-1])
    ahead += jnp.clip(config.policy_noise * noise, -config.noise_clip, config.noise_clip)
    values = _values(config, state.target_critics, batch.next_inputs, ahead.clip(-1.0, 1.0))
    return batch.rewards + batch.discounts * values.min(axis=0)


def actor_loss(config: InverseConfig, actor: Params, critic: Params, batch: Batches) -> jax.Array:
    actions = _actions(config, actor, batch.inputs, batch.actions.shape[-1])
    values = _values(config, [critic], batch.inputs, actions)
    size = jax.lax.stop_gradient(jnp.abs(values).mean()) + 1e-8
    loss = -config.q_weight * values.mean() / size
    if batch.cloning_inputs is not None:
        cloned = _actions(config, actor, batch.cloning_inputs, actions.shape[-1])
        loss += config.bc_weight * ((cloned - batch.cloning_actions) ** 2).mean()
    return loss


@partial(jax.jit, static_argnums=0)
def update(
    config: InverseConfig, state: State, batches: Batches, noise: Any, rate: Any
) -> tuple[State, dict[str, jax.Array]]:
    """Each metric is a pair: its sum, and how many steps measured it."""
    move = partial(descend, rate=rate, optimistic=config.optimistic)

    def update_actor(state: State, batch: Batches) -> tuple[State, jax.Array]:
        gradient = jax.value_and_grad(partial(actor_loss, config))
        loss, gradients = gradient(state.actor, state.critics[0], batch)
        actor, adam = move(
            state.actor, state.actor_adam, gradients, weight_decay=config.actor_decay
        )
        targets = optax.incremental_update(
            (actor, state.critics), (state.target_actor, state.target_critics), config.tau
        )
        state = state._replace(target_actor=targets[0], target_critics=targets[1])
        return state._replace(actor=actor, actor_adam=adam), jnp.array([loss, 1.0])

    def step(state: State, drawn: tuple[Batches, Any]) -> tuple[State, dict[str, jax.Array]]:
        batch, targets = drawn[0], critic_targets(config, state, *drawn)

        def critic_loss(critics: tuple[Params, ...]) -> jax.Array:
            return ((_values(config, critics, batch.inputs, batch.actions) - targets) ** 2).mean()

        loss, gradients = jax.value_and_grad(critic_loss)(state.critics)
        if config.critic_clip:
            gradients, _ = optax.clip_by_global_norm(config.critic_clip).update(gradients, None)
        critics, adam = move(
            state.critics, state.critic_adam, gradients, weight_decay=config.critic_decay
        )
        due = state.updates % config.actor_every == 0
        state = state._replace(critics=critics, critic_adam=adam, updates=state.updates + 1)
        state, acting = jax.lax.cond(
            due, update_actor, lambda s, _: (s, jnp.zeros(2)), state, batch
        )
        return state, {"losses/qf_loss": jnp.array([loss, 1.0]), "losses/actor_loss": acting}

    state, metrics = jax.lax.scan(step, state, (batches, noise))
    return state, {name: pairs.sum(axis=0) for name, pairs in metrics.items()}


class InnerTD3:
    def __init__(
        self, config: InverseConfig, inputs: int, actions: int, rng: np.random.Generator
    ) -> None:
        self._config, self._rng = config, rng
        draw = partial(initial_params, last_gain=0.01, scheme=config.initialisation, rng=rng)
        actor, critic = draw(Mlp(config.widths, actions), inputs), Mlp(config.widths, 1)
        critics = tuple(draw(critic, inputs + actions) for _ in range(config.num_critics))
        adams = fresh_adam(actor), fresh_adam(critics)
        self.learned = State(actor, critics, actor, critics, *adams, np.int32(0))

    def update(self, batches: Batches, rate: float) -> dict[str, float]:
        noise = self._rng.standard_normal(batches.actions.shape, np.float32)
        self.learned, metrics = update(self._config, self.learned, batches, noise, np.float32(rate))
        return means_of(metrics)

    def act(self, inputs: Float32s) -> Float32s:
        actions = np.tanh(forward(self.actor(), inputs))
        noise = self._rng.standard_normal(actions.shape, np.float32)
        return np.clip(actions + self._config.exploration_noise * noise, -1.0, 1.0)

    def actor(self) -> Layers:
        return dense_layers(self.learned.actor)

    def take_actor(self, layers: Layers) -> None:
        actor = dense_params(layers)
        self.learned = self.learned._replace(actor=actor, target_actor=actor)

    def restart_optimisers(self) -> None:
        actor, critics = map(fresh_adam, (self.learned.actor, self.learned.critics))
        self.learned = self.learned._replace(actor_adam=actor, critic_adam=critics)

    def state(self) -> Tree:
        return to_stored(self.learned)

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state)
