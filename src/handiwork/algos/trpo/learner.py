"""TRPO (Schulman et al., arXiv 1502.05477). With several tasks it is MT-TRPO.

Each task has its own standard deviations, which do not depend on the state. The critic is fitted by
Adam, to returns that are standardised per task.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.trpo.config import TRPOConfig
from handiwork.files import Tree
from handiwork.learn.advantages import generalised_advantages, moments_by_task
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector, Rollout
from handiwork.learn.explorer import Explorer
from handiwork.learn.networks import Mlp, Params, dense_layers, dense_params, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import from_stored, stored_as, to_stored
from handiwork.learn.trust_region import gaussian_kl, trust_region_step
from handiwork.policy.network import NetworkPolicy

_MINIBATCH = 256


@stored_as("acting critic adam return_mean return_std")
class State(NamedTuple):
    acting: Params  # actor, log_std (tasks, actions)
    critic: Params
    adam: Any
    return_mean: Any  # (tasks,)
    return_std: Any


def _network(config: TRPOConfig, outputs: int) -> Mlp:
    return Mlp(config.widths, outputs, activation=getattr(jax.nn, str(config.activation)))


@partial(jax.jit, static_argnums=0)
def update(
    config: TRPOConfig, state: State, batch: Rollout, own: Any, minibatches: Any, decay: Any
) -> tuple[State, dict[str, Any]]:
    """``batch`` has the networks' inputs as observations; ``own`` marks the policy's actions."""
    tasks, ids = len(state.return_mean), batch.task_ids
    actor, critic = _network(config, batch.actions.shape[-1]), _network(config, 1)

    def distributions(acting: Params) -> tuple[Any, Any]:
        return actor.apply(acting["actor"], batch.obs), acting["log_std"][ids]

    def log_probs(means: Any, log_std: Any) -> Any:
        errors = (batch.actions - means) * jnp.exp(-log_std)
        return (-0.5 * (errors**2 + math.log(2 * math.pi)) - log_std).sum(axis=-1)

    def values(inputs: Any) -> Any:
        return (
            state.return_mean[ids]
            + state.return_std[ids] * critic.apply(state.critic, inputs)[..., 0]
        )

    old = distributions(state.acting)
    rewards, now = (
        batch.rewards - config.entropy_coefficient * own * log_probs(*old),
        values(batch.obs),
    )
    # What follows a random move is not the policy's doing, so the trace stops as at a time limit.
    ends = jnp.asarray(batch.terminated), jnp.asarray(batch.truncated).at[:-1].max(~own[1:])
    assert config.gamma is not None
    decays = config.gamma, config.gae_lambda
    advantages = generalised_advantages(rewards, now, values(batch.next_obs), *ends, *decays)
    returns, counted = now + advantages, jnp.where(own, ids, -1).ravel()
    if config.standardise_advantages:
        mean, variance = moments_by_task(advantages.ravel(), counted, tasks)
        advantages = (advantages - mean[ids]) * jax.lax.rsqrt(variance + 1e-8)[ids]

    def gain(acting: Params) -> Any:
        ratios = jnp.exp(log_probs(*distributions(acting)) - log_probs(*old))
        return (own * jnp.where(own, ratios, 0.0) * advantages).mean()

    acting, metrics = trust_region_step(
        gain,
        lambda acting: gaussian_kl(*old, *distributions(acting)).mean(),
        state.acting,
        config.max_kl * decay,
        damping=config.damping,
        conjugate_steps=config.conjugate_steps,
        backtracks=config.backtracks,
        backtrack_ratio=config.backtrack_ratio,
    )
    acting["log_std"] = acting["log_std"].clip(math.log(config.min_std), math.log(config.max_std))

    mean, variance = moments_by_task(returns.ravel(), jnp.ravel(ids), tasks)
    std = jnp.sqrt(variance + 1e-4)
    inputs, targets = jax.lax.collapse(batch.obs, 0, 2), ((returns - mean[ids]) / std[ids]).ravel()

    def fit(fitted: Any, chosen: Any) -> tuple[Any, Any]:
        def loss(params: Params) -> Any:
            return (
                0.5 * ((critic.apply(params, inputs[chosen])[:, 0] - targets[chosen]) ** 2).mean()
            )

        error, gradients = jax.value_and_grad(loss)(fitted[0])
        return descend(fitted[0], fitted[1], gradients, config.learning_rate * decay), error

    fitted, errors = jax.lax.scan(fit, (state.critic, state.adam), minibatches)
    metrics |= {"losses/value_function": errors.mean(), "metrics/log_std": acting["log_std"].mean()}
    return State(acting, fitted[0], fitted[1], mean, std), metrics


class TRPO(Learner):
    def __init__(
        self, config: TRPOConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        self._config = config
        self._explorer = explorer = Explorer(config, collector, seed, start, config.reward)
        tasks, actions = explorer.num_tasks, explorer.action_size
        draw = partial(initial_params, inputs=explorer.encoder.size, scheme=config.initialisation)
        actor, critic = (
            draw(_network(config, size), last_gain=0.01, rng=explorer.rng) for size in (actions, 1)
        )
        acting = {"actor": actor, "log_std": np.zeros((tasks, actions), np.float32)}
        if start := explorer.start:
            acting = {"actor": dense_params(start.layers), "log_std": start.log_std}
        scales = np.zeros(tasks, np.float32), np.ones(tasks, np.float32)
        self.learned = State(acting, critic, fresh_adam(critic), *scales)

    def policy(self) -> NetworkPolicy:
        acting = self.learned.acting
        layers, log_std = dense_layers(acting["actor"]), np.array(acting["log_std"])
        policy = self._explorer.policy(layers, log_std, squash=False)
        return replace(policy, activation=str(self._config.activation))

    def iterate(self, progress: float) -> dict[str, float]:
        config, explorer, policy = self._config, self._explorer, self.policy()
        assert config.rollout_steps
        act = partial(policy.noisy, rng=explorer.rng)
        rollout, overridden = explorer.explore(act, config.rollout_steps)
        batch = rollout._replace(
            obs=explorer.encoder(rollout.obs, rollout.task_ids),
            next_obs=explorer.encoder(rollout.next_obs, rollout.task_ids),
        )
        passes = [explorer.rng.permutation(overridden.size) for _ in range(config.num_epochs)]
        count = math.ceil(config.num_epochs * overridden.size / _MINIBATCH)
        minibatches = np.resize(passes, (count, _MINIBATCH))
        decay = np.float32(config.decay_at(progress))
        self.learned, metrics = update(config, self.learned, batch, ~overridden, minibatches, decay)
        explorer.adapt(rollout)
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def state(self) -> Tree:
        return {"learned": to_stored(self.learned), "explorer": self._explorer.state()}

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state["learned"])
        self._explorer.restore(state["explorer"])
