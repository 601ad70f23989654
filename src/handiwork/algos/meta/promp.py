"""MAML's outer step by PPO, as in ProMP (Rothfuss et al., arXiv 1810.06784), with a critic.

Each gradient step takes the inner step anew, and goes back through it. The episodes from before
adapting also improve the unadapted policy, so that none of a trial's steps is spent on adapting
alone.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.meta.config import MAMLConfig
from handiwork.algos.meta.networks import GaussianNetwork, Samples, log_densities
from handiwork.algos.meta.ppo_parts import critic_values
from handiwork.files import Arrays
from handiwork.learn.advantages import generalised_advantages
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

_PLACES = 7  # the first inputs: the hand, the fingers' gap and the object
_MAX_NORM, _TARGET_KL = 1.0, 0.3


@stored_as("params adam")
class State(NamedTuple):
    params: Any  # actor, critic
    adam: Any


class Episodes(NamedTuple):
    """Arrays of shape (trials, episodes, decisions, ...)."""

    inputs: Any
    actions: Any
    rewards: Any
    log_probs: Any
    next_inputs: Any


class _Targets(NamedTuple):
    episodes: Episodes
    critic_inputs: Any
    advantages: Any
    returns: Any


def initial_state(
    config: MAMLConfig, network: GaussianNetwork, actor: Arrays, rng: np.random.Generator
) -> State:
    size = network.num_features + _PLACES + 3
    critic = initial_params(Mlp(config.widths, 1), size, 0.1, config.initialisation, rng)
    params = {"actor": actor, "critic": critic}
    return State(params, fresh_adam(params))


def _peaks(episodes: Episodes) -> jax.Array:
    """Each trial's highest reward, and where things were then. It hints at the hidden goal."""
    found = jnp.concatenate(
        [episodes.next_inputs[..., :_PLACES], 4.0 * episodes.rewards[..., None]], axis=-1
    ).reshape(len(episodes.rewards), -1, _PLACES + 1)
    return found[jnp.arange(len(found)), found[..., -1].argmax(axis=1)]


def _targets(config: MAMLConfig, critic: Any, episodes: Episodes, peaks: Any, adapted: bool) -> Any:
    def critic_inputs(inputs: Any, last_rewards: Any) -> jax.Array:
        each = jnp.broadcast_to(peaks[:, None, None], (*last_rewards.shape, peaks.shape[-1]))
        more = jnp.stack([4.0 * last_rewards, jnp.full_like(last_rewards, adapted)], axis=-1)
        return jnp.concatenate([inputs, each, more], axis=-1)

    gamma, decay = config.gamma**config.action_repeat, config.gae_lambda**config.action_repeat
    now = critic_inputs(episodes.inputs, jnp.roll(episodes.rewards, 1, 2).at[..., 0].set(0.0))
    values = critic_values(config, critic, now)
    next_values = critic_values(
        config, critic, critic_inputs(episodes.next_inputs, episodes.rewards)
    )
    rewards, going = 5.0 * (1.0 - gamma) * episodes.rewards, jnp.zeros(values.T.shape, bool)
    by_time = rewards.T, values.T, next_values.T, going, going
    advantages = generalised_advantages(*by_time, gamma, decay).T
    # Tasks' returns differ widely, so each trial's advantages are scaled by their own std.
    variances = advantages.var(axis=(1, 2), keepdims=True)
    scaled = advantages - advantages.mean(axis=(1, 2), keepdims=True)
    scaled *= jax.lax.rsqrt(variances + 0.01 * variances.mean() + 1e-12)
    scaled += config.optimism * jax.nn.relu(scaled - 1.0)
    return _Targets(episodes, now, scaled, values + advantages)


def _ppo_loss(
    config: MAMLConfig, network: GaussianNetwork, actor: Any, critic: Any, targets: _Targets
) -> tuple[jax.Array, Metrics]:
    episodes, log_std = targets.episodes, actor["log_std"]
    means = network.means(jnp, actor, episodes.inputs)
    log_ratios = log_densities(jnp, means, log_std, episodes.actions) - episodes.log_probs
    total, metrics = clipped_surrogate(log_ratios, targets.advantages, config.clip_range)
    error = (
        0.5 * ((critic_values(config, critic, targets.critic_inputs) - targets.returns) ** 2).mean()
    )
    total += config.bounds_penalty * bounds_loss(means)
    total += error - config.entropy_coefficient * log_std.sum()
    return total, metrics | {"losses/value_function": error}


def loss(
    config: MAMLConfig, network: GaussianNetwork, params: Any, trials: Any
) -> tuple[jax.Array, Metrics]:
    def one(inner: Samples, before: _Targets, after: _Targets) -> tuple[jax.Array, Metrics]:
        adapted = network.adapted(jnp, params["actor"], inner)
        total, metrics = _ppo_loss(config, network, adapted, params["critic"], after)
        unadapted, _ = _ppo_loss(config, network, params["actor"], params["critic"], before)
        return total + config.unadapted_weight * unadapted, metrics

    return jax.tree.map(jnp.mean, jax.vmap(one)(*trials))


@partial(jax.jit, static_argnums=(0, 1))
def update(
    config: MAMLConfig,
    network: GaussianNetwork,
    state: State,
    inner: Samples,
    before: Episodes,
    after: Episodes,
    order: Any,
    rate: Any,
) -> tuple[State, Metrics]:
    """Take a gradient step for each row of trial indices in ``order``."""
    targets = partial(_targets, config, state.params["critic"], peaks=_peaks(before))
    trials = inner, targets(before, adapted=False), targets(after, adapted=True)
    gradient = jax.grad(partial(loss, config, network), has_aux=True)

    def step(state: State, chosen: Any) -> tuple[State, Metrics]:
        gradients, metrics = gradient(state.params, jax.tree.map(lambda a: a[chosen], trials))
        clipped = clipped_apart(gradients, _MAX_NORM)
        return State(*descend(state.params, state.adam, clipped, rate)), metrics

    return run_minibatches(step, state, order, _TARGET_KL)[:2]
