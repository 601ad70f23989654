"""PPO's effects: exploring with the current policy, and feeding rollouts to the update."""

import math

import jax
import numpy as np

from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.ppo.update import Batch, initial_state, update
from handiwork.learn.allocation import allocate
from handiwork.learn.inputs import Encoder, Singles
from handiwork.learn.networks import dense_layers
from handiwork.learn.rollouts import Collector, Rollout
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.suites import ACTION_SIZE


class PPO:
    def __init__(self, config: PPOConfig, collector: Collector, seed: int) -> None:
        self._config = config
        self._collector = collector
        self._rng = np.random.default_rng([seed, 1])  # apart from the pool's stream
        pool = collector.pool
        seen = collector.warm_up(config.episode_steps, self._rng)
        self._encoder = Encoder.fit(seen, len(pool.tasks))
        self.state = initial_state(config, self._encoder.size, len(pool.tasks), self._rng)
        self._noise = self._rng.standard_normal((pool.num_envs, ACTION_SIZE), np.float32)
        self._assigned = pool.task_ids

    def policy(self) -> NetworkPolicy:
        pool, params = self._collector.pool, self.state.params
        layers, log_std = dense_layers(params["actor"]), np.array(params["log_std"])
        return NetworkPolicy(pool.tasks, self._encoder, layers, log_std, pool.hides_goal)

    def iterate(self, done: float) -> dict[str, float]:
        config, collector = self._config, self._collector
        batch = self._encode(self._explore())
        size = batch.rewards.size
        used = size - size % config.num_gradient_steps
        orders = [self._rng.permutation(size)[:used] for _ in range(config.num_epochs)]
        minibatches = np.array(orders, np.int32).reshape(-1, used // config.num_gradient_steps)
        learning_rate = np.float32(config.learning_rate * (1.0 - done))
        self.state, metrics = update(config, self.state, batch, minibatches, learning_rate)

        self._assigned = allocate(self._assigned, collector.success_rates(), config.solved_share)
        collector.pool.assign_tasks(self._assigned)
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def _explore(self) -> Rollout:
        policy = self.policy()
        std = np.exp(policy.log_std)
        kept = self._config.noise_correlation

        def act(obs: Floats, task_ids: Ints) -> Singles:
            fresh = self._rng.standard_normal(self._noise.shape, np.float32)
            self._noise = kept * self._noise + math.sqrt(1.0 - kept**2) * fresh
            return np.asarray(policy.mean(obs, task_ids) + std[task_ids] * self._noise, np.float32)

        return self._collector.collect(act, self._config.rollout_steps)

    def _encode(self, rollout: Rollout) -> Batch:
        def inputs(obs: Floats) -> Singles:
            flat = self._encoder(obs.reshape(-1, obs.shape[-1]), rollout.task_ids.ravel())
            return flat.reshape(*obs.shape[:2], -1)

        rewards = rollout.rewards + self._config.success_bonus * rollout.successes
        return Batch(
            inputs=inputs(rollout.obs),
            next_inputs=inputs(rollout.next_obs),
            task_ids=rollout.task_ids.astype(np.int32),
            actions=rollout.actions,
            rewards=rewards.astype(np.float32),
            terminated=rollout.terminated,
            truncated=rollout.truncated,
        )
