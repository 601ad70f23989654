"""PPO with a discrete choice, as pure functions. A choice is one step, however long its skill."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from handiwork.algos.skills.master_config import MasterConfig
from handiwork.algos.skills.networks.master import MasterNetwork
from handiwork.learn.advantages import generalised_advantages, moments_by_task
from handiwork.learn.ppo import Metrics, clipped_surrogate, descend_at_rates, run_minibatches
from handiwork.learn.stored import stored_as
from handiwork.policy.layers import Layers

# With no reward in a rollout, advantages are the critic's noise, which must not be scaled up.
_MIN_STD = 0.01
_MOST_INPUTS = 256


@stored_as("weights adam")
class State(NamedTuple):
    weights: Any
    adam: Any


class Batch(NamedTuple):
    """Choices end to end, padded to a fixed length."""

    inputs: Any
    next_inputs: Any
    skills: Any
    log_probs: Any
    rewards: Any
    terminated: Any
    linked: Any  # the next one followed it in its episode
    real: Any


def estimates(config: MasterConfig, network: MasterNetwork, weights: Any, batch: Batch) -> Any:
    """Standardised advantages, and returns."""
    net = Layers(jnp, weights)
    values, next_values = network.values(net, batch.inputs), network.values(net, batch.next_inputs)
    advantages = generalised_advantages(
        *(batch.rewards, values, next_values, batch.terminated, ~batch.linked),
        *(config.gamma, config.gae_lambda if config.use_gae else 1.0),
    )
    mean, variance = moments_by_task(advantages, jnp.where(batch.real, 0, -1), 1)
    return (advantages - mean) / (jnp.sqrt(variance) + _MIN_STD), values + advantages


def loss(
    config: MasterConfig, network: MasterNetwork, weights: Any, samples: Any, decay: Any = 1.0
) -> tuple[jax.Array, Metrics]:
    (inputs, skills, before, advantages, returns), net = samples, Layers(jnp, weights)
    log_probs = jax.nn.log_softmax(network.logits(net, inputs))
    chosen = jnp.take_along_axis(log_probs, skills[:, None], axis=1)[:, 0]
    policy_loss, metrics = clipped_surrogate(chosen - before, advantages, config.clip_range)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1).mean()
    value_loss = 0.5 * ((network.values(net, inputs) - returns) ** 2).mean()
    total = policy_loss + config.value_coefficient * value_loss
    metrics |= {"losses/entropy_loss": entropy, "losses/value_function": value_loss}
    return total - decay * config.entropy_coefficient * entropy, metrics


@partial(jax.jit, static_argnums=(0, 1))
def update(
    config: MasterConfig, network: MasterNetwork, state: State, batch: Batch, order: Any, decay: Any
) -> tuple[State, Metrics]:
    """Take a gradient step for each row of indices in ``order``, with the rate times ``decay``."""
    assert config.learning_rate
    rates = dict.fromkeys(state.weights, decay * config.learning_rate)
    # Cloned skills give thousands of features that move together, and would swamp the other inputs.
    for name in "actor/layer0/kernel", "critic/layer0/kernel":
        rates[name] *= min(1.0, _MOST_INPUTS / len(state.weights[name])) ** 2
    descend = partial(descend_at_rates, epsilon=config.adam_epsilon, max_norm=config.max_grad_norm)
    samples = batch.inputs, batch.skills, batch.log_probs
    samples += estimates(config, network, state.weights, batch)
    gradient = jax.grad(partial(loss, config, network), has_aux=True)

    def step(state: State, chosen: Any) -> tuple[State, Metrics]:
        gradients, metrics = gradient(state.weights, [array[chosen] for array in samples], decay)
        return State(*descend(state.weights, state.adam, gradients, rates)), metrics

    return run_minibatches(step, state, order)[:2]
