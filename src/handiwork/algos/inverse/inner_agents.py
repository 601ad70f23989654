"""Our SAC and TD3+BC as inner learners. TD3+BC clones the expert's state-action pairs only."""

from typing import Any

import numpy as np

from handiwork.algos.inverse.config import InverseConfig
from handiwork.algos.inverse.inner import Batches
from handiwork.learn import sac, td3
from handiwork.learn.actor_critic import Agent, Batch, Schedule, means_of
from handiwork.learn.networks import dense_params
from handiwork.learn.optimisers import fresh_adam
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import Layers


class _Inner(Agent):
    _config: InverseConfig

    def update(self, batches: Batches, rate: float) -> dict[str, float]:
        inputs, *outcomes, cloning_inputs, cloning_actions = batches
        task_ids = np.zeros(batches.rewards.shape, np.int32)  # one temperature serves all tasks
        pairs = None if cloning_inputs is None else (cloning_inputs, cloning_actions)
        batch = Batch(inputs, task_ids, *outcomes)._replace(pairs=pairs)
        schedule = Schedule(*map(np.float32, (rate, rate, self._config.bc_weight, 1.0)))
        return means_of([self.learn(batch, schedule)])

    def act(self, inputs: Float32s) -> Float32s:
        return self.explore(inputs)[0]


class InnerSAC(_Inner, sac.SAC):
    def __init__(
        self, config: InverseConfig, inputs: int, actions: int, rng: np.random.Generator
    ) -> None:
        assert config.target_entropy is not None
        self._config, total = config, config.total_entropy
        recipe = sac.Recipe(
            **config.base_recipe(),
            optimistic=config.optimistic,
            initial_temperature=config.initial_temperature,
            target_entropy=config.target_entropy if total is None else total / actions,
            tune_temperature=config.tune_temperature,
            target_every=config.target_every,
        )
        super().__init__(recipe, inputs, actions, 1, rng)

    def take_actor(self, layers: Layers) -> None:
        *hidden, (kernel, bias) = layers
        log_std = np.full_like(bias, self._recipe.target_entropy - 1.0)  # about that entropy
        last = np.hstack([kernel, np.zeros_like(kernel)]), np.hstack([bias, log_std])
        self.learned.acting["actor"] = dense_params([*hidden, last])

    def restart_optimisers(self) -> None:
        acting, critics = map(fresh_adam, (self.learned.acting, self.learned.critics))
        self.learned = self.learned._replace(acting_adam=acting, critic_adam=critics)


class InnerTD3(_Inner, td3.TD3):
    def __init__(
        self, config: InverseConfig, inputs: int, actions: int, rng: np.random.Generator
    ) -> None:
        self._config = config
        recipe = td3.Recipe(
            **config.base_recipe(),
            optimistic=config.optimistic,
            exploration_noise=config.exploration_noise,
            policy_noise=config.policy_noise,
            noise_clip=config.noise_clip,
            q_weight=config.q_weight,
            actor_decay=config.actor_decay,
            critic_decay=config.critic_decay,
            critic_clip=config.critic_clip,
        )
        super().__init__(recipe, inputs, actions, 1, rng)

    def take_actor(self, layers: Layers) -> None:
        self.start_from(layers)

    def restart_optimisers(self) -> None:
        actor, critics = map(fresh_adam, (self.learned.actor, self.learned.critics))
        self.learned = self.learned._replace(actor_adam=actor, critic_adam=critics)


BUILT_IN: dict[str, Any] = {"sac": InnerSAC, "td3": InnerTD3}
