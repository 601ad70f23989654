"""RL² (Duan et al., arXiv 1611.02779), trained by PPO.

The critic is a network of its own, which reads the actor's inputs and hidden state. Tasks' returns
differ widely, so each environment's advantages are scaled by their own running std.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.meta.agents import Memory
from handiwork.algos.meta.config import RL2Config
from handiwork.algos.meta.inputs import is_full_reward
from handiwork.algos.meta.learner import MOVE_STEPS, MetaLearner, numbers
from handiwork.algos.meta.networks import RecurrentNetwork, log_densities
from handiwork.algos.meta.policy import TrainedMetaPolicy
from handiwork.algos.meta.ppo_parts import critic_values, minibatches
from handiwork.files import Arrays
from handiwork.learn.advantages import generalised_advantages
from handiwork.learn.collector import Collector
from handiwork.learn.exploration import RandomMoves
from handiwork.learn.networks import Mlp, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.ppo import (
    Metrics,
    bounds_loss,
    clipped_apart,
    clipped_surrogate,
    run_minibatches,
)
from handiwork.learn.stored import stored_as
from handiwork.policy.layers import Layers, initial_weights

_VARIANCE_RATE = 0.1
_LAST_SHIFT = -1.5  # of the log std in a low-noise episode, by the end of training


@stored_as("params adam spreads updates")
class State(NamedTuple):
    params: Any  # actor, critic
    adam: Any
    variances: Any  # each environment's mean squared advantage
    updates: Any


class Batch(NamedTuple):
    """Arrays of shape (time, envs, ...)."""

    inputs: Any
    hidden: Any  # before the decision
    shift: Any  # added to the log std
    actions: Any
    overridden: Any  # the action was not the policy's own
    log_probs: Any
    rewards: Any
    next_inputs: Any
    next_hidden: Any
    cut: Any  # the advantage's trace ends here
    forgets: Any  # so does the trial


def _values(config: RL2Config, critic: Any, inputs: Any, hidden: Any) -> jax.Array:
    return critic_values(config, critic, jnp.concatenate([inputs, hidden], axis=-1))


def replayed(network: RecurrentNetwork, actor: Any, chunks: Batch) -> jax.Array:
    """Mean actions along chunks, from the hidden states that they began with."""
    net = Layers(jnp, actor)
    features = network.encode(net, chunks.inputs)

    def step(hidden: jax.Array, now: Any) -> tuple[jax.Array, jax.Array]:
        hidden = network.recur(net, now[0], hidden)
        return jnp.where(now[1][:, None], 0.0, hidden), hidden

    gates = network.input_gates(net, features)
    _, hidden = jax.lax.scan(step, chunks.hidden[0], (gates, chunks.forgets))
    return jnp.asarray(network.means(net, features, hidden))


def loss(
    config: RL2Config, network: RecurrentNetwork, params: Any, samples: tuple[Batch, Any, Any]
) -> tuple[jax.Array, Metrics]:
    (chunks, advantages, returns), log_std = samples, params["actor"]["log_std"]
    means = replayed(network, params["actor"], chunks)
    log_probs = log_densities(jnp, means, log_std + chunks.shift[..., None], chunks.actions)
    log_ratios = jnp.where(chunks.overridden, 0.0, log_probs - chunks.log_probs)
    total, metrics = clipped_surrogate(log_ratios, advantages, config.clip_range)
    values = _values(config, params["critic"], chunks.inputs, chunks.hidden)
    value_loss = 0.5 * (~chunks.overridden * (values - returns) ** 2).mean()
    total += config.bounds_penalty * bounds_loss(means)
    total += value_loss - config.entropy_coefficient * log_std.sum()
    return total, metrics | {"losses/value_function": value_loss, "metrics/log_std": log_std.mean()}


@partial(jax.jit, static_argnums=(0, 1))
def update(
    config: RL2Config, network: RecurrentNetwork, state: State, batch: Batch, order: Any, rate: Any
) -> tuple[State, Metrics]:
    """Take a gradient step for each row of chunk indices in ``order``."""
    gamma, decay = config.gamma**config.action_repeat, config.gae_lambda**config.action_repeat
    values = _values(config, state.params["critic"], batch.inputs, batch.hidden)
    next_values = _values(config, state.params["critic"], batch.next_inputs, batch.next_hidden)
    rewards = 5.0 * (1.0 - gamma) * batch.rewards  # so that values are of order one
    ends = jnp.zeros_like(batch.cut), batch.cut.at[:-1].max(batch.overridden[1:])
    advantages = generalised_advantages(rewards, values, next_values, *ends, gamma, decay)
    advantages *= ~batch.overridden
    weight = jnp.maximum(_VARIANCE_RATE, 1 / (state.updates + 1))
    variances = state.variances + weight * ((advantages**2).mean(axis=0) - state.variances)
    scaled = advantages * jax.lax.rsqrt(variances + 0.01 * variances.mean() + 1e-12)
    scaled -= scaled.mean()
    scaled += config.optimism * jax.nn.relu(scaled - 1.0)

    def chunked(array: jax.Array) -> jax.Array:
        return jnp.concatenate(jnp.split(array, config.rollout_chunks), axis=1)

    samples = jax.tree.map(chunked, (batch, scaled, values + advantages))
    gradient = jax.grad(partial(loss, config, network), has_aux=True)

    def step(state: State, chosen: Any) -> tuple[State, Metrics]:
        gradients, metrics = gradient(state.params, jax.tree.map(lambda a: a[:, chosen], samples))
        clipped = clipped_apart(gradients, config.max_grad_norm)
        params, adam = descend(state.params, state.adam, clipped, rate)
        return state._replace(params=params, adam=adam), metrics

    state = state._replace(variances=variances, updates=state.updates + 1)
    return run_minibatches(step, state, order)[:2]


class RL2(MetaLearner):
    method = "rl2"

    def __init__(self, config: RL2Config, collector: Collector, seed: int) -> None:
        super().__init__(config, collector, seed)
        self._config, rng, trials = config, self._rng, self._trials
        cells = 0 if config.memory == "none" else config.cells
        features = self._preprocessor.encoder.size
        self.network = RecurrentNetwork(features, config.widths, cells, config.memory)
        actor = initial_weights(self.network.shapes(), rng, gain=2**0.5)
        actor["log_std"] += config.initial_log_std
        for name in "gru/inputs/kernel", "gru/hidden/kernel":
            actor[name] *= 0.5
        critic = Mlp(config.widths, 1)
        sizes = self.network.size + cells, 0.1, config.initialisation
        params = {"actor": actor, "critic": initial_params(critic, *sizes, rng)}
        variances = np.zeros(trials.count, np.float32)
        self.train_state = State(params, fresh_adam(params), variances, np.int32(0))
        self._memory = Memory(self.network, self._preprocessor, trials.count)
        self._length = config.trial_decisions
        # First trials are cut short by turns, so that every rollout holds each phase of one.
        left = 1 + rng.permutation(trials.count) * self._length // trials.count
        self._moves = RandomMoves(trials.count, MOVE_STEPS, rng)
        flags = {name: np.zeros(trials.count, bool) for name in ("calm", "solved")}
        self.buffers = self._memory.arrays | self._moves.state() | flags | {"left": left}
        trials.begin()

    def weights(self) -> Arrays:
        return {name: np.array(array) for name, array in self.train_state.params["actor"].items()}

    def policy(self) -> TrainedMetaPolicy:
        policy = replace(super().policy(), search=self._config.search)
        return replace(policy, adaptation_steps=0) if self._config.memory == "none" else policy

    def iterate(self, progress: float) -> dict[str, float]:
        config, weights = self._config, self.weights()
        steps = [self._decide(weights, progress) for _ in range(config.stored_decisions)]
        batch = Batch(*map(np.array, zip(*steps, strict=True)))
        order = minibatches(config, config.rollout_chunks * self._trials.count, self._rng)
        rate = np.float32(config.learning_rate_at(progress))
        state = self.train_state
        self.train_state, metrics = update(config, self.network, state, batch, order, rate)
        return numbers(metrics)

    def _decide(self, weights: Arrays, progress: float) -> Batch:
        """One decision in each environment."""
        config, memory, trials, buffers = self._config, self._memory, self._trials, self.buffers
        inputs, hidden = memory.inputs(trials.obs), buffers["hidden"].copy()
        means, next_hidden = self.network.step(Layers(np, weights), inputs, hidden)
        shift = buffers["calm"] * np.float32(_LAST_SHIFT * progress)
        log_std = weights["log_std"] + shift[:, None]
        actions = means + np.exp(log_std) * self._rng.standard_normal(means.shape, np.float32)
        probabilities = ~buffers["solved"] * (config.shove_chance or 0.0)
        actions = self._moves.apply(actions, probabilities, config.action_repeat)
        memory.update(step := trials.step(actions), next_hidden)
        buffers["solved"] |= is_full_reward(step.rewards).any(axis=1)
        next_inputs = memory.inputs(step.next_obs)
        memory.end_episodes(step.ended)
        buffers["left"] -= 1
        cut = (forgets := buffers["left"] == 0) | (step.ended & (not config.trial_returns))
        if config.trial_returns:
            next_inputs = np.where(forgets[:, None], next_inputs, memory.inputs(trials.obs))
        buffers["calm"][step.ended] = self._rng.random(step.ended.sum()) < config.calm_share
        if forgets.any():
            trials.begin(forgets)
            memory.forget(forgets)
            buffers["left"][forgets], buffers["solved"][forgets] = self._length, False
        log_probs = log_densities(np, means, log_std, actions)
        rewards = self._preprocessor.mean_reward(step.rewards)
        played = actions, self._moves.take_history()[0], log_probs, rewards
        return Batch(inputs, hidden, shift, *played, next_inputs, next_hidden, cut, forgets)
