"""An ensemble of Gaussian dynamics models (Chua et al., arXiv 1805.12114).

Each predicts the change of the observation, in units of its std in the demonstrations. In
place of a reward, which must not reach this learner, the last output predicts a termination.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from handiwork.algos.inverse.config import HyPERConfig
from handiwork.files import Tree
from handiwork.learn.networks import Mlp, Params, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import from_stored, stored_as, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Ints

_LOG_VARIANCE = (-10.0, 0.5)
_UPDATES_PER_CALL = 50
_MOST_VALIDATED = 2048
_LOWEST_RATE = 1e-9


class Examples(NamedTuple):
    pairs: Any  # inputs joined with actions
    changes: Any
    ended: Any


@stored_as("members adam updates")
class State(NamedTuple):
    members: tuple[Params, ...]
    adam: Any
    updates: Any


def predict(config: HyPERConfig, member: Params, pairs: Any, size: int) -> tuple[Any, Any, Any]:
    """The change's mean and log-variance, and the logit of a termination."""
    network = Mlp(config.model_sizes, 2 * size + 1, activation=jax.nn.silu)
    outputs = jnp.asarray(network.apply(member, pairs))
    low, high = _LOG_VARIANCE
    log_variance = low + jax.nn.softplus(high - jax.nn.softplus(high - outputs[:, size:-1]) - low)
    return outputs[:, :size], log_variance, outputs[:, -1]


def loss(config: HyPERConfig, member: Params, batch: Examples) -> jax.Array:
    means, log_variance, logits = predict(config, member, batch.pairs, batch.changes.shape[-1])
    nll = (means - batch.changes) ** 2 * jnp.exp(-log_variance) + log_variance
    nll *= jax.lax.stop_gradient(jnp.exp(config.model_beta * log_variance))
    return nll.mean() + optax.sigmoid_binary_cross_entropy(logits, batch.ended).mean()


def rate_at(config: HyPERConfig, updates: Any) -> Any:
    if not config.model_rate_horizon:
        return config.model_rate
    floor = _LOWEST_RATE / config.model_rate
    return optax.cosine_decay_schedule(config.model_rate, config.model_rate_horizon, floor)(updates)


@partial(jax.jit, static_argnums=0)
def update(config: HyPERConfig, state: State, batches: Examples) -> State:
    """``batches`` has the shape (updates, members, batch, ...)."""

    def step(state: State, batch: Examples) -> tuple[State, None]:
        gradients = tuple(
            jax.grad(partial(loss, config))(member, Examples(*(part[index] for part in batch)))
            for index, member in enumerate(state.members)
        )
        rate = rate_at(config, state.updates)
        moved = descend(state.members, state.adam, gradients, rate, False, config.model_decay)
        return State(*moved, state.updates + 1), None

    return jax.lax.scan(step, state, batches)[0]


@partial(jax.jit, static_argnums=0)
def errors(config: HyPERConfig, members: tuple[Params, ...], batch: Examples) -> jax.Array:
    means = (predict(config, m, batch.pairs, batch.changes.shape[-1])[0] for m in members)
    return jnp.stack([((mean - batch.changes) ** 2).mean() for mean in means])


@partial(jax.jit, static_argnums=0)
def _draw(config: HyPERConfig, member: Params, pairs: Any, noise: Any, scale: Any) -> Any:
    means, log_variance, logits = predict(config, member, pairs, noise.shape[-1])
    means *= scale
    if config.model_clip:
        means = means.clip(-config.model_clip, config.model_clip)
    return means + scale * jnp.exp(0.5 * log_variance) * noise, logits


class Dynamics:
    def __init__(
        self, config: HyPERConfig, pair_size: int, scale: Float32s, rng: np.random.Generator
    ) -> None:
        self._config, self._rng, self.scale = config, rng, scale
        network = Mlp(config.model_sizes, 2 * len(scale) + 1)
        members = tuple(
            initial_params(network, pair_size, 0.1, config.initialisation, rng)
            for _ in range(config.num_models)
        )
        self.learned = State(members, fresh_adam(members), np.int32(0))
        self.elites = np.arange(config.num_elites)

    def fit(
        self, examples: Callable[[Ints], Examples], held_out: NDArray[np.bool_], most: int | None
    ) -> float:
        """Learn from the rows that are not held out. Return the elites' error on the others."""
        config, rng = self._config, self._rng
        rows, others = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        validation = examples(rng.choice(others if len(others) else rows, _MOST_VALIDATED))
        # An epoch never outlasts the limit, which therefore holds however much data there is.
        updates = min(len(rows) / config.model_batch_size, most or math.inf)
        calls, shape = math.ceil(updates / _UPDATES_PER_CALL), (config.num_models, len(rows))
        bootstraps = rng.choice(rows, shape)
        best, lowest = self.learned.members, np.full(config.num_models, np.inf)
        stale = made = 0
        while stale < config.patience and made < (most or math.inf):
            for _ in range(calls):
                size = (config.num_models, _UPDATES_PER_CALL * config.model_batch_size)
                drawn = np.take_along_axis(bootstraps, rng.integers(len(rows), size=size), axis=1)
                drawn = drawn.reshape(config.num_models, _UPDATES_PER_CALL, -1).swapaxes(0, 1)
                batches = examples(drawn)
                jax.block_until_ready(self.learned)
                self.learned = update(config, self.learned, batches)
            made, stale = made + calls * _UPDATES_PER_CALL, stale + 1
            now = np.asarray(errors(config, self.learned.members, validation))
            if (now < 0.99 * lowest).any():
                best, lowest, stale, kept = self.learned.members, np.minimum(lowest, now), 0, now
        if not np.isfinite(lowest).all():
            return math.nan
        self.learned = self.learned._replace(members=best)
        self.elites = np.argsort(kept)[: config.num_elites]
        return float(kept[self.elites].mean())

    def imagine(self, pairs: Float32s) -> tuple[Float32s, NDArray[np.bool_]]:
        """A change and a termination for each row, from an elite chosen at random for it."""
        order, share = self._rng.permutation(len(pairs)), -(-len(pairs) // len(self.elites))
        changes = np.zeros((len(pairs), len(self.scale)), np.float32)
        logits = np.zeros(len(pairs), np.float32)
        split = np.resize(order, (len(self.elites), share))
        for elite, rows in zip(self._rng.permutation(self.elites), split, strict=True):
            noise = self._rng.standard_normal((share, len(self.scale)), np.float32)
            member = self.learned.members[elite]
            drawn = _draw(self._config, member, pairs[rows], noise, self.scale)
            changes[rows], logits[rows] = drawn
        return changes, self._rng.logistic(size=len(pairs)) < logits

    def state(self) -> Tree:
        return {"learned": to_stored(self.learned), "elites": self.elites, "scale": self.scale}

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state["learned"])
        self.elites, self.scale = state["elites"], state["scale"]
