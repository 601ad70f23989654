"""Our SAC as an inner learner."""

from dataclasses import replace

import numpy as np

from handiwork.algos.inverse.config import InverseConfig
from handiwork.algos.inverse.inner import Batches, means_of
from handiwork.files import Tree
from handiwork.learn.networks import dense_layers, dense_params
from handiwork.learn.optimisers import fresh_adam
from handiwork.learn.sac import LOG_STD_RANGE, Batch, Recipe, Schedule, initial_state, update
from handiwork.learn.stored import from_stored, to_stored
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers, forward


class InnerSAC:
    def __init__(
        self, config: InverseConfig, inputs: int, actions: int, rng: np.random.Generator
    ) -> None:
        self._config, self._recipe, self._rng = config, Recipe.of(config), rng
        if config.total_entropy is not None:
            self._recipe = replace(self._recipe, target_entropy=config.total_entropy / actions)
        self._actions = actions
        self._learned = initial_state(self._recipe, inputs, actions, 1, rng)
        self._layers: Layers | None = None  # the actor's, until it next changes

    def update(self, batches: Batches, rate: float) -> dict[str, float]:
        noise, next_noise = self._rng.standard_normal((2, *batches.actions.shape), np.float32)
        pairs = batches.cloning_inputs, batches.cloning_actions
        batch = Batch(
            inputs=batches.inputs,
            task_ids=np.zeros(batches.rewards.shape, np.int32),  # one temperature serves all
            actions=batches.actions,
            rewards=batches.rewards,
            discounts=batches.discounts,
            next_inputs=batches.next_inputs,
            noise=noise,
            next_noise=next_noise,
            pairs=None if pairs[0] is None else pairs,
        )
        schedule = Schedule(*map(np.float32, (rate, rate, self._config.bc_weight, 1.0)))
        self._learned, metrics = update(self._recipe, self._learned, batch, schedule)
        self._layers = None
        return means_of(metrics)

    def act(self, inputs: Float32s) -> Float32s:
        means, log_std = np.split(forward(self._whole_actor(), inputs), 2, axis=-1)
        noise = self._rng.standard_normal(means.shape, np.float32)
        return np.tanh(means + np.exp(log_std.clip(*LOG_STD_RANGE)) * noise)

    def actor(self) -> Layers:
        *hidden, (kernel, bias) = self._whole_actor()
        return [*hidden, (kernel[:, : self._actions], bias[: self._actions])]

    def take_actor(self, layers: Layers) -> None:
        *hidden, (kernel, bias) = layers
        log_std = np.full_like(bias, self._recipe.target_entropy - 1.0)  # about that entropy
        last = np.hstack([kernel, np.zeros_like(kernel)]), np.hstack([bias, log_std])
        self._learned.acting["actor"], self._layers = dense_params([*hidden, last]), None

    def restart_optimisers(self) -> None:
        acting, critics = map(fresh_adam, (self._learned.acting, self._learned.critics))
        self._learned = self._learned._replace(acting_adam=acting, critic_adam=critics)

    def state(self) -> Tree:
        return to_stored(self._learned)

    def restore(self, state: Tree) -> None:
        self._learned, self._layers = from_stored(self._learned, state), None

    def _whole_actor(self) -> Layers:
        self._layers = self._layers or dense_layers(self._learned.acting["actor"])
        return self._layers
