"""MAML (Finn et al., arXiv 1703.03400), with a TRPO outer step through the inner one."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg

from handiwork.algos.meta.base import MetaLearner, numbers
from handiwork.algos.meta.config import MAMLConfig
from handiwork.algos.meta.gaussian_network import GaussianNetwork, Samples, log_densities
from handiwork.algos.meta.trials import Trials
from handiwork.files import Arrays
from handiwork.policy.layers import initial_weights
from handiwork.sim.suites import ACTION_SIZE


def adapted_policies(network: GaussianNetwork, weights: Any, before: Samples, inputs: Any) -> Any:
    """Each trial's means for its ``inputs`` after its own inner step, and its log-deviations."""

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
    start, unravel = ravel_pytree(weights)
    old_means, old_log_std = adapted_policies(network, weights, before, after.inputs)

    def gain(flat: jax.Array) -> Any:
        return objective(network, unravel(flat), before, after)

    def divergence(flat: jax.Array) -> jax.Array:
        means, log_std = adapted_policies(network, unravel(flat), before, after.inputs)
        squares = (jnp.exp(2 * old_log_std) + (means - old_means) ** 2) * jnp.exp(-2 * log_std)
        return (log_std - old_log_std + 0.5 * (squares - 1)).sum(axis=-1).mean()

    def fisher(vector: jax.Array) -> Any:
        return jax.jvp(jax.grad(divergence), (start,), (vector,))[1] + config.damping * vector

    first, gradient = jax.value_and_grad(gain)(start)
    direction, _ = cg(fisher, gradient, maxiter=config.conjugate_steps)
    step = direction * jnp.sqrt(2 * max_kl / (jnp.abs(direction @ gradient) + 1e-12))

    def shorten(search: Any) -> Any:
        flat = start + config.backtrack_ratio ** search[0] * step
        kl = divergence(flat)
        return search[0] + 1, (gain(flat) > first) & (kl <= max_kl), flat, kl

    tries, found, flat, kl = jax.lax.while_loop(
        lambda search: ~search[1] & (search[0] < config.backtracks),
        shorten,
        (0, jnp.array(False), start, jnp.zeros(())),
    )
    metrics = {"losses/approx_kl": jnp.where(found, kl, 0.0), "metrics/line_search_tries": tries}
    return unravel(jnp.where(found, flat, start)), metrics


class MAML(MetaLearner):
    """A trial's episodes are played side by side."""

    method = "maml"

    def __init__(self, config: MAMLConfig, trials: Trials, seed: int, tasks: tuple[str, ...]):
        super().__init__(config, trials, seed, tasks)
        self._config, gamma = config, config.gamma**config.action_repeat
        senses = self._senses.encoder.size
        self.network = GaussianNetwork(senses, config.widths, config.inner_rate, gamma)
        self.learned, self.kept = initial_weights(self.network.shapes(), self._rng, gain=1.0), {}
        self.learned["log_std"] += config.initial_log_std

    def weights(self) -> Arrays:
        return {name: np.array(array) for name, array in self.learned.items()}

    def iterate(self, progress: float) -> dict[str, float]:
        config, network, weights = self._config, self.network, self.weights()
        assert config.meta_batch
        self._trials.begin(together=config.together)
        before, paid_before = self._play([weights] * config.meta_batch)
        adapted = [network.adapted(np, weights, samples) for samples in before]
        after, paid_after = self._play(adapted)
        stacked = (Samples(*map(np.array, zip(*each, strict=True))) for each in (before, after))
        max_kl = np.float32(config.max_kl * config.decay_at(progress))
        self.learned, metrics = update(config, network, weights, *stacked, max_kl)
        return numbers(metrics) | {
            "metrics/reward_before_adapting": paid_before,
            "metrics/reward_after_adapting": paid_after,
            "metrics/log_std": float(weights["log_std"].mean()),
        }

    def _play(self, each: list[Arrays]) -> tuple[list[Samples], float]:
        """An episode in every environment, with each trial's own weights; and the mean reward."""
        network, history = self.network, []
        log_std = np.array([weights["log_std"] for weights in each])[:, None]
        for _ in range(self._config.episode_decisions):
            inputs = self._senses.inputs(self._trials.obs).reshape(len(each), -1, network.senses)
            means = np.array([network.means(np, w, x) for w, x in zip(each, inputs, strict=True)])
            actions = means + np.exp(log_std) * self._rng.standard_normal(means.shape, np.float32)
            paid = self._senses.paid(self._trials.hold(actions.reshape(-1, ACTION_SIZE)).rewards)
            log_probs = log_densities(np, means, log_std, actions)
            history.append((inputs, actions, paid.reshape(len(each), -1), log_probs))
        arrays = [np.stack(part, axis=2) for part in zip(*history, strict=True)]
        samples = [
            Samples(
                np.concatenate(inputs),
                np.concatenate(actions),
                network.advantages(list(inputs), list(paid)).astype(np.float32),
                log_probs.ravel(),
            )
            for inputs, actions, paid, log_probs in zip(*arrays, strict=True)
        ]
        return samples, float(arrays[2].mean())
