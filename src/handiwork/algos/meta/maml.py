"""MAML (Finn et al., arXiv 1703.03400), with an outer step through the inner one.

The published outer step, by TRPO, is here. The default one, by PPO, is in `promp`.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.meta import promp
from handiwork.algos.meta.config import MAMLConfig
from handiwork.algos.meta.inputs import ACTION_DIM
from handiwork.algos.meta.learner import MetaLearner, numbers
from handiwork.algos.meta.networks import GaussianNetwork, Samples, log_densities
from handiwork.algos.meta.ppo_parts import minibatches
from handiwork.algos.meta.promp import Episodes
from handiwork.files import Arrays
from handiwork.learn.collector import Collector
from handiwork.learn.trust_region import gaussian_kl, trust_region_step
from handiwork.policy.layers import initial_weights


def adapted_policies(network: GaussianNetwork, weights: Any, before: Samples, inputs: Any) -> Any:
    """Each trial's means for its ``inputs`` after its own inner step, and its log stds."""

    def one(before: Samples, inputs: Any) -> Any:
        adapted = network.adapted(jnp, weights, before)
        return network.means(jnp, adapted, inputs), adapted["log_std"][None]

    return jax.vmap(one)(before, inputs)


def objective(network: GaussianNetwork, weights: Any, before: Samples, after: Samples) -> Any:
    """The surrogate of the adapted policies' returns. Samples have a row for each trial."""
    means, log_std = adapted_policies(network, weights, before, after.inputs)
    ratios = jnp.exp(log_densities(jnp, means, log_std, after.actions) - after.log_probs)
    return (ratios * after.advantages).mean()


@partial(jax.jit, static_argnums=(0, 1))
def update(
    config: MAMLConfig,
    network: GaussianNetwork,
    weights: Any,
    before: Samples,
    after: Samples,
    max_kl: Any,
) -> tuple[Any, dict[str, Any]]:
    old = adapted_policies(network, weights, before, after.inputs)
    return trust_region_step(
        lambda new: objective(network, new, before, after),
        lambda new: gaussian_kl(*old, *adapted_policies(network, new, before, after.inputs)).mean(),
        weights,
        max_kl,
        damping=config.damping,
        conjugate_steps=config.conjugate_steps,
        backtracks=config.backtracks,
        backtrack_ratio=config.backtrack_ratio,
    )


class MAML(MetaLearner):
    """A trial's episodes are played in parallel."""

    method = "maml"

    def __init__(self, config: MAMLConfig, collector: Collector, seed: int) -> None:
        super().__init__(config, collector, seed)
        self._config = config
        gamma = config.gamma if config.inner_gamma is None else config.inner_gamma
        sizes = self._preprocessor.encoder.size, config.widths
        self.network = GaussianNetwork(
            *(*sizes, config.inner_rate, gamma**config.action_repeat, config.inner_baseline),
            step_episodes=config.trial_episodes * config.further_steps,
            learns_rates=config.learn_rates,
        )
        self.train_state = initial_weights(self.network.shapes(), self._rng, gain=1.0)
        self.buffers = {}
        self.train_state["log_std"] += config.initial_log_std
        if config.outer_step == "ppo":
            self.train_state = promp.initial_state(
                config, self.network, self.train_state, self._rng
            )

    def weights(self) -> Arrays:
        state = self.train_state
        actor = state.params["actor"] if self._config.outer_step == "ppo" else state
        return {name: np.array(array) for name, array in actor.items()}

    def iterate(self, progress: float) -> dict[str, float]:
        config, network, weights = self._config, self.network, self.weights()
        assert config.meta_batch
        self._trials.begin(group=config.envs_per_trial)
        before = self._play([weights] * config.meta_batch)
        samples = self._samples(before)
        after = self._play([network.adapted(np, weights, one) for one in samples])
        inner = Samples(*map(np.array, zip(*samples, strict=True)))
        if config.outer_step == "ppo":
            order = minibatches(config, config.meta_batch, self._rng)
            rate = np.float32(config.learning_rate_at(progress))
            how = self.train_state, inner, before, after, order, rate
            self.train_state, metrics = promp.update(config, network, *how)
        else:
            outer = Samples(*map(np.array, zip(*self._samples(after), strict=True)))
            max_kl = np.float32(config.max_kl * config.decay_at(progress))
            self.train_state, metrics = update(config, network, weights, inner, outer, max_kl)
        return numbers(metrics) | {
            "metrics/reward_before_adapting": float(before.rewards.mean()),
            "metrics/reward_after_adapting": float(after.rewards.mean()),
            "metrics/log_std": float(weights["log_std"].mean()),
        }

    def _play(self, each: list[Arrays]) -> Episodes:
        """An episode in every environment, with each trial's own weights."""
        network, history = self.network, []
        log_std = np.array([weights["log_std"] for weights in each])[:, None]
        for _ in range(self._config.episode_decisions):
            inputs = self._preprocessor.inputs(self._trials.obs)
            inputs = inputs.reshape(len(each), -1, network.num_features)
            means = np.array([network.means(np, w, x) for w, x in zip(each, inputs, strict=True)])
            actions = means + np.exp(log_std) * self._rng.standard_normal(means.shape, np.float32)
            step = self._trials.step(actions.reshape(-1, ACTION_DIM))
            rewards = self._preprocessor.mean_reward(step.rewards).reshape(len(each), -1)
            log_probs = log_densities(np, means, log_std, actions)
            next_inputs = self._preprocessor.inputs(step.next_obs).reshape(inputs.shape)
            history.append((inputs, actions, rewards, log_probs, next_inputs))
        return Episodes(*(np.stack(part, axis=2) for part in zip(*history, strict=True)))

    def _samples(self, episodes: Episodes) -> list[Samples]:
        """Each trial's, with the inner step's advantages."""
        samples = []
        for inputs, actions, rewards, log_probs, _ in zip(*episodes, strict=True):
            advantages = self.network.advantages(list(inputs), list(rewards)).astype(np.float32)
            played = np.concatenate(inputs), np.concatenate(actions)
            samples.append(Samples(*played, advantages, log_probs.ravel()))
        return samples
