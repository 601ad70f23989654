"""MAML (Finn et al., arXiv 1703.03400), with a TRPO outer step through the inner one."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.meta.config import MAMLConfig
from handiwork.algos.meta.inputs import ACTION_DIM
from handiwork.algos.meta.learner import MetaLearner, numbers
from handiwork.algos.meta.networks import GaussianNetwork, Samples, log_densities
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
        self._config, gamma = config, config.gamma**config.action_repeat
        features = self._preprocessor.encoder.size
        self.network = GaussianNetwork(features, config.widths, config.inner_rate, gamma)
        self.train_state = initial_weights(self.network.shapes(), self._rng, gain=1.0)
        self.buffers = {}
        self.train_state["log_std"] += config.initial_log_std

    def weights(self) -> Arrays:
        return {name: np.array(array) for name, array in self.train_state.items()}

    def iterate(self, progress: float) -> dict[str, float]:
        config, network, weights = self._config, self.network, self.weights()
        assert config.meta_batch
        self._trials.begin(group=config.envs_per_trial)
        before, reward_before = self._play([weights] * config.meta_batch)
        adapted = [network.adapted(np, weights, samples) for samples in before]
        after, reward_after = self._play(adapted)
        stacked = (Samples(*map(np.array, zip(*each, strict=True))) for each in (before, after))
        max_kl = np.float32(config.max_kl * config.decay_at(progress))
        self.train_state, metrics = update(config, network, weights, *stacked, max_kl)
        return numbers(metrics) | {
            "metrics/reward_before_adapting": reward_before,
            "metrics/reward_after_adapting": reward_after,
            "metrics/log_std": float(weights["log_std"].mean()),
        }

    def _play(self, each: list[Arrays]) -> tuple[list[Samples], float]:
        """An episode in every environment, with each trial's own weights; and the mean reward."""
        network, history = self.network, []
        log_std = np.array([weights["log_std"] for weights in each])[:, None]
        for _ in range(self._config.episode_decisions):
            inputs = self._preprocessor.inputs(self._trials.obs)
            inputs = inputs.reshape(len(each), -1, network.num_features)
            means = np.array([network.means(np, w, x) for w, x in zip(each, inputs, strict=True)])
            actions = means + np.exp(log_std) * self._rng.standard_normal(means.shape, np.float32)
            step = self._trials.step(actions.reshape(-1, ACTION_DIM))
            rewards = self._preprocessor.mean_reward(step.rewards)
            log_probs = log_densities(np, means, log_std, actions)
            history.append((inputs, actions, rewards.reshape(len(each), -1), log_probs))
        arrays = [np.stack(part, axis=2) for part in zip(*history, strict=True)]
        samples = []
        for inputs, actions, rewards, log_probs in zip(*arrays, strict=True):
            advantages = network.advantages(list(inputs), list(rewards)).astype(np.float32)
            played = np.concatenate(inputs), np.concatenate(actions)
            samples.append(Samples(*played, advantages, log_probs.ravel()))
        return samples, float(arrays[2].mean())
