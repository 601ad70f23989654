"""The discriminator: a cost that is low for the expert and high for the policy, as in WGAN-GP."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.algos.inverse.config import InverseConfig
from handiwork.files import Tree
from handiwork.learn.networks import Mlp, Params, dense_layers, initial_params
from handiwork.learn.optimisers import descend, fresh_adam
from handiwork.learn.stored import from_stored, stored_as, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers

_MOMENTUM = 0.9  # of the moving averages that normalise the reward


@stored_as("members adam")
class State(NamedTuple):
    members: tuple[Params, ...]
    adam: Any


@partial(jax.jit, static_argnums=0)
def cost(config: InverseConfig, members: tuple[Params, ...], pairs: Any) -> jax.Array:
    """The cost (...) of state-action pairs (..., size)."""
    network = Mlp(config.discriminator_sizes, 1)
    lowest = jnp.stack([jnp.asarray(network.apply(m, pairs))[..., 0] for m in members]).min(axis=0)
    return lowest.clip(-config.cost_clip, config.cost_clip) if config.cost_clip else lowest


def loss(
    config: InverseConfig, members: tuple[Params, ...], expert: Any, learner: Any, mix: Any
) -> tuple[jax.Array, jax.Array]:
    """The loss; and the expert's and the policy's mean cost, the costs' std, and the penalty."""
    assert config.cost_slope is not None
    costs = cost(config, members, jnp.stack([expert, learner]))
    interpolated = mix[:, None] * expert + (1.0 - mix[:, None]) * learner
    gradients = jax.grad(lambda pairs: cost(config, members, pairs).sum())(interpolated)
    penalty = ((jnp.sqrt((gradients**2).sum(axis=-1) + 1e-12) - config.cost_slope) ** 2).mean()
    means = costs.mean(axis=1)
    total = means[0] - means[1] + config.gradient_penalty * penalty
    return total, jnp.array([*means, costs.std(), penalty])


@partial(jax.jit, static_argnums=0)
def update(config: InverseConfig, state: State, batches: Any, rate: Any) -> tuple[State, jax.Array]:
    def step(state: State, batch: Any) -> tuple[State, jax.Array]:
        gradients, stats = jax.grad(partial(loss, config), has_aux=True)(state.members, *batch)
        moved = descend(*state, gradients, rate, config.optimistic, config.discriminator_decay)
        return State(*moved), stats

    state, stats = jax.lax.scan(step, state, batches)
    return state, stats.mean(axis=0)


class Discriminator:
    def __init__(self, config: InverseConfig, size: int, rng: np.random.Generator) -> None:
        self._config, self._rng = config, rng
        network = Mlp(config.discriminator_sizes, 1)
        members = tuple(
            initial_params(network, size, 1.0, "orthogonal", rng)
            for _ in range(config.num_discriminators)
        )
        self.learned = State(members, fresh_adam(members))
        self.rounds = 0
        self.mean_and_std = np.array([0.0, 1.0], np.float32)  # the mean is the expert's

    def rewards(self, inputs: Float32s, actions: Float32s) -> Float32s:
        pairs = np.concatenate([inputs, actions], axis=-1)
        costs = np.asarray(cost(self._config, self.learned.members, pairs))
        if self._config.reward_form == "raw":
            return -costs
        assert self._config.gamma is not None
        mean, std = self.mean_and_std
        rewards = (mean - costs) / std
        if self._config.reward_form == "bounded":
            rewards = np.expm1(np.minimum(rewards, 1.0))
        return rewards * np.float32(1.0 - self._config.gamma)

    def round(self, expert: Float32s, learner: Float32s, progress: float) -> dict[str, float]:
        """Learn from pairs of shape (updates, batch, size)."""
        config = self._config
        assert config.discriminator_rate
        rate = config.discriminator_rate * config.decay_at(progress)
        if config.discriminator_restarts:
            rate = config.discriminator_rate / max(self.rounds, 1)
            self.learned = self.learned._replace(adam=fresh_adam(self.learned.members))
        mix = self._rng.random(expert.shape[:-1], np.float32)
        batches = expert, learner, mix
        self.learned, stats = update(config, self.learned, batches, np.float32(rate))
        of_expert, of_learner, std, penalty = np.asarray(stats).tolist()
        kept = _MOMENTUM if self.rounds else 0.0
        newest = np.array([of_expert, max(std, 1e-3)], np.float32)
        self.mean_and_std = kept * self.mean_and_std + (1 - kept) * newest
        self.rounds += 1
        return {"losses/cost_gap": of_learner - of_expert, "losses/gradient_penalty": penalty}

    def networks(self) -> list[Layers]:
        return [dense_layers(member) for member in self.learned.members]

    def state(self) -> Tree:
        learned = to_stored(self.learned)
        return {"learned": learned, "rounds": self.rounds, "scale": self.mean_and_std}

    def restore(self, state: Tree) -> None:
        self.learned = from_stored(self.learned, state["learned"])
        self.rounds, self.mean_and_std = state["rounds"], state["scale"]
