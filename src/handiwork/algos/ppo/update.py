"""PPO's state, losses and update, as pure functions (Schulman et al., arXiv 1707.06347).

Rewards share a range, yet returns differ widely between tasks. So the critic predicts returns
standardised per task, and advantages are standardised per task and rollout.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handiwork.algos.ppo.config import PPOConfig
from handiwork.learn.advantages import generalised_advantages, moments_by_task
from handiwork.learn.explorer import Anchors
from handiwork.learn.networks import Mlp, Params, initial_params
from handiwork.learn.optimisers import fresh_adam
from handiwork.learn.ppo import (
    Metrics,
    bounds_loss,
    clipped_surrogate,
    descend_at_rates,
    run_minibatches,
)
from handiwork.learn.stored import stored_as

_RETURN_STATISTICS_RATE = 0.2
_PRIOR_SAMPLES = 30  # what all tasks together count for, in one task's advantage statistics


@stored_as("params adam return_mean return_variance updates")
class State(NamedTuple):
    params: Params  # actor, log_std, critic
    adam: Any
    return_mean: Any  # (tasks,)
    return_variance: Any
    updates: Any


class Batch(NamedTuple):
    """A rollout as the networks see it, of shape (time, envs, ...)."""

    inputs: Any
    next_inputs: Any
    task_ids: Any
    actions: Any
    rewards: Any
    terminated: Any
    truncated: Any
    overridden: Any  # the action was not the policy's own
    anchors: Anchors | None = None
    actor_inputs: Any = None  # where the actor sees less than the critic


class Schedule(NamedTuple):
    """The settings that change during training, so that none is compiled in."""

    actor_rate: Any
    critic_rate: Any
    cloning_weight: Any
    action_repeat: Any


class Samples(NamedTuple):
    """What the loss needs, flat. Values and targets are standardised."""

    inputs: jax.Array
    task_ids: jax.Array
    actions: jax.Array
    log_probs: jax.Array
    advantages: jax.Array
    values: jax.Array
    targets: jax.Array
    anchors: Anchors | None = None
    actor_inputs: jax.Array | None = None


def _critic(config: PPOConfig) -> Mlp:
    return Mlp(config.widths, 1, config.critic_layer_norm)


def initial_state(
    config: PPOConfig, inputs: int, actions: int, tasks: int, rng: np.random.Generator
) -> State:
    draw = partial(initial_params, inputs=inputs, scheme=config.initialisation, rng=rng)
    params = {
        "actor": draw(Mlp(config.widths, actions), last_gain=0.01),
        "log_std": np.full((tasks, actions), config.initial_log_std, np.float32),
        "critic": draw(_critic(config), last_gain=1.0),
    }
    for kernel in first_kernels(params):
        kernel[-tasks:] *= config.one_hot_scale or 1.0
    adam = fresh_adam(params)
    return State(params, adam, np.zeros(tasks, "f4"), np.ones(tasks, "f4"), np.int32(0))


def first_kernels(params: Params) -> list[Any]:
    """The actor's and the critic's. Their last rows are those of the task's one-hot."""
    return [params[name]["params"]["layer_0"]["kernel"] for name in ("actor", "critic")]


def _values(config: PPOConfig, params: Params, inputs: jax.Array) -> jax.Array:
    return jnp.asarray(_critic(config).apply(params["critic"], inputs))[..., 0]


def _means(config: PPOConfig, params: Params, inputs: jax.Array) -> jax.Array:
    actor = Mlp(config.widths, params["log_std"].shape[-1])
    return jnp.asarray(actor.apply(params["actor"], inputs))


def _log_probs(params: Params, means: Any, task_ids: Any, actions: Any) -> jax.Array:
    """Gaussian log-densities, less a constant that cancels in every ratio.

    Where actions are whole numbers they are discrete, and ``means`` are their logits.
    """
    if _discrete(actions):
        return jnp.take_along_axis(jax.nn.log_softmax(means), actions, axis=-1)[..., 0]
    log_std = params["log_std"][task_ids]
    errors = (actions - means) * jnp.exp(-log_std)
    return (-0.5 * errors**2 - log_std).sum(axis=-1)


def _entropy(params: Params, means: Any, samples: Samples) -> jax.Array:
    if _discrete(samples.actions):
        return -(jax.nn.softmax(means) * jax.nn.log_softmax(means)).sum(axis=-1).mean()
    log_std = params["log_std"][samples.task_ids]
    return (log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(axis=-1).mean()


def _discrete(actions: Any) -> bool:
    return bool(jnp.issubdtype(actions.dtype, jnp.integer))


def loss(
    config: PPOConfig, params: Params, samples: Samples, cloning_weight: Any = 0.0
) -> tuple[jax.Array, Metrics]:
    seen = samples.inputs if samples.actor_inputs is None else samples.actor_inputs
    means = _means(config, params, seen)
    log_probs = _log_probs(params, means, samples.task_ids, samples.actions)
    log_ratio = log_probs - samples.log_probs
    policy_loss, metrics = clipped_surrogate(log_ratio, samples.advantages, config.clip_range)
    entropy = _entropy(params, means, samples)

    values = _values(config, params, samples.inputs)
    errors = (values - samples.targets) ** 2
    if config.value_clip is not None:
        step = jnp.clip(values - samples.values, -config.value_clip, config.value_clip)
        errors = jnp.maximum(errors, (samples.values + step - samples.targets) ** 2)
    value_loss = 0.5 * errors.mean()

    assert config.entropy_coefficient is not None
    total = policy_loss - config.entropy_coefficient * entropy + value_loss
    if config.bounds_penalty:
        total += config.bounds_penalty * bounds_loss(means)
    if anchors := samples.anchors:
        total += cloning_weight * (anchors.known * ((means - anchors.outputs) ** 2).sum(-1)).mean()
    return total, metrics | {"losses/entropy_loss": entropy, "losses/value_function": value_loss}


def _prepare(
    config: PPOConfig, state: State, batch: Batch, repeat: Any
) -> tuple[State, Samples, Metrics]:
    """Estimate advantages and returns, and move each task's return statistics towards them."""
    tasks = len(state.return_mean)
    mean, std = state.return_mean[batch.task_ids], jnp.sqrt(state.return_variance)[batch.task_ids]
    predicted = _values(config, state.params, batch.inputs)
    values = mean + std * predicted
    next_values = mean + std * _values(config, state.params, batch.next_inputs)
    # What follows a random move is not the policy's doing, so the trace stops as at a time limit.
    ends = batch.terminated, batch.truncated.at[:-1].max(batch.overridden[1:])
    assert config.gamma is not None
    decays = config.gamma**repeat, config.gae_lambda**repeat  # both settings are per step
    advantages = generalised_advantages(batch.rewards, values, next_values, *ends, *decays)
    arrays = batch.inputs, batch.task_ids, batch.actions, advantages, values, predicted
    inputs, task_ids, actions, advantages, values, predicted = (
        jax.lax.collapse(array, 0, 2) for array in arrays
    )
    returns = values + advantages
    counted = jnp.where(batch.overridden.ravel(), -1, task_ids)

    present = (counted == jnp.arange(tasks)[:, None]).any(axis=1)
    rate = present * jnp.maximum(_RETURN_STATISTICS_RATE, 1 / (state.updates + 1))
    new_mean, new_variance = moments_by_task(returns, counted, tasks)
    mean = state.return_mean + rate * (new_mean - state.return_mean)
    variance = state.return_variance + rate * (new_variance + 1e-4 - state.return_variance)
    advantage_mean, advantage_variance = moments_by_task(advantages, counted, tasks)
    # A solved task has a few steps of one episode, whose own mean and spread would be mostly noise.
    counts = jax.ops.segment_sum(jnp.ones_like(returns), counted, tasks)
    trust = counts / (counts + _PRIOR_SAMPLES)
    usual = variance * (counts * advantage_variance / variance).sum() / counts.sum()
    advantages -= (trust * advantage_mean)[task_ids]
    advantages *= jax.lax.rsqrt(trust * advantage_variance + (1 - trust) * usual + 1e-8)[task_ids]
    assert config.optimism is not None
    flat = partial(jax.lax.collapse, start_dimension=0, stop_dimension=2)
    anchors, actor_inputs = jax.tree.map(flat, (batch.anchors, batch.actor_inputs))
    means = _means(config, state.params, inputs if actor_inputs is None else actor_inputs)
    samples = Samples(
        inputs=inputs,
        task_ids=task_ids,
        actions=actions,
        log_probs=_log_probs(state.params, means, task_ids, actions),
        # An action that sometimes does far better is worth learning, even if it mostly does worse.
        advantages=advantages + config.optimism * jax.nn.relu(advantages - 1.0),
        values=predicted,
        targets=(returns - mean[task_ids]) * jax.lax.rsqrt(variance)[task_ids],
        anchors=anchors,
        actor_inputs=actor_inputs,
    )
    metrics = {
        "losses/values": values.mean(),
        "metrics/explained_variance": 1 - (advantage_variance / (new_variance + 1e-8)).mean(),
    }
    state = state._replace(return_mean=mean, return_variance=variance, updates=state.updates + 1)
    return state, samples, metrics


@partial(jax.jit, static_argnums=0)
def update(
    config: PPOConfig, state: State, batch: Batch, minibatches: Any, schedule: Schedule
) -> tuple[State, Metrics]:
    """Take a gradient step for each row of sample indices, until the KL limit is passed."""
    state, samples, metrics = _prepare(config, state, batch, schedule.action_repeat)
    tasks = len(state.return_mean)
    gradient = jax.grad(partial(loss, config), has_aux=True)
    limit = optax.clip_by_global_norm(config.max_grad_norm)
    rates = dict.fromkeys(state.params, schedule.actor_rate) | {"critic": schedule.critic_rate}

    def step(state: State, chosen: jax.Array) -> tuple[State, Metrics]:
        minibatch = jax.tree.map(lambda array: array[chosen], samples)
        gradients, losses = gradient(state.params, minibatch, schedule.cloning_weight)
        critic = limit.update(gradients.pop("critic"), ())[0]
        clipped = limit.update(gradients, ())[0] | {"critic": critic}
        params, adam = descend_at_rates(state.params, state.adam, clipped, rates, epsilon=1e-5)
        if (scale := config.one_hot_scale or 1.0) != 1.0:
            for name, old in zip(("actor", "critic"), first_kernels(state.params), strict=True):
                layer, scales = params[name]["params"]["layer_0"], np.ones((len(old), 1), "f4")
                scales[-tasks:] = scale
                layer["kernel"] = old + scales * (layer["kernel"] - old)
        return state._replace(params=params, adam=adam), losses

    state, losses, count = run_minibatches(step, state, minibatches, config.target_kl)
    return state, metrics | losses | {"metrics/gradient_steps": count}
