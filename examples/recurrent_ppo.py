"""Recurrent PPO from outside the package: a kind of policy with a GRU, and its learner.

PYTHONPATH=examples handiwork train recurrent_ppo:RecurrentPPOConfig --task reach --run-dir runs/gru
PYTHONPATH=examples handiwork eval --plugin recurrent_ppo --model-path runs/gru
"""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.learners import AlgoConfig, Encoder, Learner, TrainedPolicy

ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(eps=1e-5))


def network(xp, weights, hidden, inputs):
    """One step, in NumPy to act and in JAX to learn: the next memory, the action and the value."""

    def dense(name, *parts):
        return xp.concatenate(parts, axis=-1) @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]

    seen = xp.tanh(dense("input", inputs))
    reset, update = xp.split(0.5 + 0.5 * xp.tanh(dense("gates", seen, hidden) / 2), 2, axis=-1)
    hidden = hidden + update * (xp.tanh(dense("candidate", seen, reset * hidden)) - hidden)
    value = dense("value", xp.maximum(dense("critic", hidden, inputs), 0))[:, 0]
    return hidden, dense("mean", xp.maximum(dense("actor", hidden, seen), 0)), value


@dataclass(frozen=True, eq=False)
class GRUPolicy(TrainedPolicy):
    kind = "gru"

    tasks: tuple
    encoder: Encoder
    weights: dict
    bounds: np.ndarray
    sizes: tuple

    observation_size = property(lambda self: self.sizes[0])
    action_size = property(lambda self: self.sizes[1])

    def initial_carry(self, episodes):
        return np.zeros((episodes, len(self.weights["candidate/bias"])), np.float32)

    def step(self, carry, obs, task_ids):
        carry, means, _ = network(np, self.weights, carry, self.encoder(obs, task_ids))
        low, high = self.bounds
        return carry, low + (high - low) * (means.clip(-1, 1) + 1) / 2

    def header(self):
        return {"tasks": self.tasks, "features": self.encoder.features, "sizes": self.sizes}

    def arrays(self):
        scales = {"mean": self.encoder.mean, "std": self.encoder.std}
        return self.weights | scales | {"bounds": self.bounds}

    @classmethod
    def from_stored(cls, header, arrays):
        tasks, bounds = tuple(header["tasks"]), arrays.pop("bounds")
        encoder = Encoder(header["features"], arrays.pop("mean"), arrays.pop("std"), len(tasks))
        return cls(tasks, encoder, arrays, bounds, tuple(header["sizes"]))


@dataclass(frozen=True, kw_only=True)
class RecurrentPPOConfig(AlgoConfig):
    """PPO with a GRU, trained by truncated backpropagation through time."""

    name = "recurrent_ppo"
    starts_from = GRUPolicy
    structure = (*AlgoConfig.structure, "cells")

    cells: int = 64
    """The size of the GRU's memory."""
    rollout_steps: int = 25
    """Steps per environment between updates."""
    gamma: float = 0.95
    """The discount."""

    def defaults(self, suite, start):
        return {"envs_per_task": 64, "episode_steps": 100, "learning_rate": 2e-3}

    def default_steps(self, suite):
        return 300_000

    def learner(self, collector, seed, start):
        return RecurrentPPO(self, collector, seed, start)


def replay(weights, hidden, inputs, ended, actions):
    """The log-probabilities and values of a rollout (time, envs, ...), and the last memory."""

    def step(hidden, now):
        hidden, mean, value = network(jnp, weights, hidden, now[0])
        return hidden * ~now[1][:, None], (mean, value, hidden)

    _, (means, values, memories) = jax.lax.scan(step, hidden, (inputs, ended))
    errors = (actions - means) * jnp.exp(-weights["log_std"])
    return (-0.5 * errors**2 - weights["log_std"]).sum(axis=-1), values, memories


def loss(weights, seen, old_log_probs, advantages, returns):
    log_probs, values, _ = replay(weights, *seen)
    ratios = jnp.exp(log_probs - old_log_probs)
    gains = jnp.minimum(ratios * advantages, ratios.clip(0.8, 1.2) * advantages)
    return ((values - returns) ** 2).mean() - gains.mean()


@partial(jax.jit, static_argnums=0)
def update(gamma, weights, adam, seen, next_inputs, rewards, terminated, rate):
    log_probs, values, memories = replay(weights, *seen)
    next_values = jax.vmap(partial(network, jnp, weights))(memories, next_inputs)[2]
    errors = rewards + gamma * ~terminated * next_values - values

    def earlier(later, now):  # generalised advantage estimation
        return (now[0] + 0.9 * gamma * ~now[1] * later,) * 2

    advantages = jax.lax.scan(earlier, 0 * errors[0], (errors, seen[2]), reverse=True)[1]
    targets = log_probs, (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    def epoch(state, _):
        value, gradients = jax.value_and_grad(loss)(state[0], seen, *targets, values + advantages)
        moves, adam = ADAM.update(gradients, state[1])
        return (jax.tree.map(lambda w, move: w - rate * move, state[0], moves), adam), value

    return jax.lax.scan(epoch, (weights, adam), length=12)


class RecurrentPPO(Learner):
    def __init__(self, config, collector, seed, start):
        self.config, self.collector, pool = config, collector, collector.pool
        self.rng, actions = np.random.default_rng(seed), pool.sizes[1]
        moves = self.rng.uniform(-1, 1, (pool.num_envs, actions))
        first = collector.collect(lambda obs, task_ids: moves, 20)
        self.scale = (1 - config.gamma) / (np.abs(first.rewards).max() + 1e-8)  # values near 1
        if start and start.tasks != pool.tasks:
            raise ValueError(f"the starting policy is for {start.tasks}, not {pool.tasks}")
        encoder = Encoder.fit(config.inputs, np.concatenate(first.obs), len(pool.tasks))
        weights = self.drawn(encoder.size, config.cells, actions)
        self.current = start or GRUPolicy(
            pool.tasks, encoder, weights, pool.action_bounds, pool.sizes
        )
        self.adam = ADAM.init(self.current.weights)
        self.hidden = self.current.initial_carry(pool.num_envs)

    def drawn(self, inputs, cells, actions):
        shapes = {"input": (inputs, cells), "gates": (2 * cells, 2 * cells)}
        shapes |= {"candidate": (2 * cells, cells), "actor": (2 * cells, 128)}
        shapes |= {"mean": (128, actions), "critic": (cells + inputs, 128), "value": (128, 1)}
        weights = {"log_std": np.full(actions, -0.5, np.float32)}
        for name, shape in shapes.items():
            std = (0.01 if name in ("mean", "value") else 1.0) / np.sqrt(shape[0])
            weights[f"{name}/kernel"] = self.rng.normal(0, std, shape).astype(np.float32)
            weights[f"{name}/bias"] = np.zeros(shape[1], np.float32)
        return weights

    def iterate(self, progress):
        config, weights, encoder = self.config, self.current.weights, self.current.encoder

        def explore(hidden, obs, task_ids):
            hidden, means, _ = network(np, weights, hidden, encoder(obs, task_ids))
            noise = self.rng.standard_normal(means.shape, np.float32)
            return hidden, means + np.exp(weights["log_std"]) * noise

        before = self.hidden
        steps, self.hidden = self.collector.unroll(explore, before, config.rollout_steps)
        inputs, next_inputs = (encoder(obs, steps.task_ids) for obs in (steps.obs, steps.next_obs))
        seen = before, inputs, steps.terminated | steps.truncated, steps.actions
        outcomes = next_inputs, self.scale * steps.rewards, steps.terminated
        rate = config.learning_rate_at(progress)
        (weights, self.adam), losses = update(
            config.gamma, weights, self.adam, seen, *outcomes, rate
        )
        self.current = replace(self.current, weights=jax.device_get(weights))
        return {"losses/loss": losses.mean()}

    def policy(self):
        return self.current

    def state(self):
        adam = {str(i): np.array(leaf) for i, leaf in enumerate(jax.tree.leaves(self.adam))}
        own = {"hidden": self.hidden, "random": self.rng.bit_generator.state}
        return own | {"weights": self.current.weights, "adam": adam}

    def restore(self, state):
        self.hidden, self.rng.bit_generator.state = state["hidden"], state["random"]
        self.current = replace(self.current, weights=state["weights"])
        self.adam = jax.tree.unflatten(jax.tree.structure(self.adam), state["adam"].values())
