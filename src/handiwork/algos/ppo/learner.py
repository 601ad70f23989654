"""PPO's effects: exploring with the current policy, and feeding rollouts to the update."""

import jax
import numpy as np
from numpy.typing import NDArray

from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.ppo.update import Batch, initial_state, update
from handiwork.learn.allocation import allocate
from handiwork.learn.exploration import Shoves
from handiwork.learn.inputs import Encoder, Singles
from handiwork.learn.networks import dense_layers
from handiwork.learn.rollouts import Collector, Rollout
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.pool import Floats, Ints


class PPO:
    def __init__(self, config: PPOConfig, collector: Collector, seed: int) -> None:
        self._config = config
        self._collector = collector
        self._rng = np.random.default_rng([seed, 1])  # apart from the pool's stream
        pool = collector.pool
        seen = collector.warm_up(config.episode_steps, self._rng)
        self._encoder = Encoder.fit(seen, len(pool.tasks))
        self.state = initial_state(config, self._encoder.size, len(pool.tasks), self._rng)
        self._shoves = Shoves(pool.num_envs, config.shove_steps, self._rng)
        self._assigned = pool.task_ids

    def policy(self) -> NetworkPolicy:
        pool, params = self._collector.pool, self.state.params
        layers, log_std = dense_layers(params["actor"]), np.array(params["log_std"])
        return NetworkPolicy(pool.tasks, self._encoder, layers, log_std, pool.hides_goal)

    def iterate(self, done: float) -> dict[str, float]:
        config, collector = self._config, self._collector
        rollout = self._explore()
        shoved = self._shoves.take_history()
        if shoved.all():  # only in a tiny rollout
            return {}
        batch, minibatches = self._encode(rollout, shoved), self._minibatches(shoved)
        learning_rate = np.float32(config.learning_rate * (1.0 - done))
        self.state, metrics = update(config, self.state, batch, minibatches, learning_rate)

        self._assigned = allocate(self._assigned, collector.success_rates(), config.solved_share)
        collector.pool.assign_tasks(self._assigned)
        return {name: float(value) for name, value in jax.device_get(metrics).items()}

    def _explore(self) -> Rollout:
        policy = self.policy()
        std = np.exp(policy.log_std)
        chances = (self._config.shove_chance or 0.0) * (1.0 - self._collector.success_rates())

        def act(obs: Floats, task_ids: Ints) -> Singles:
            means = policy.mean(obs, task_ids)
            actions = means + std[task_ids] * self._rng.standard_normal(means.shape, np.float32)
            return self._shoves.apply(actions.astype(np.float32), chances[task_ids])

        return self._collector.collect(act, self._config.rollout_steps)

    def _minibatches(self, shoved: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Shuffled indices of the policy's own steps, repeated to keep the compiled shape."""
        config = self._config
        own = np.flatnonzero(~shoved)
        count = config.num_epochs * config.num_gradient_steps
        size = shoved.size // config.num_gradient_steps
        passes = [self._rng.permutation(own) for _ in range(config.num_epochs + 1)]
        return np.resize(np.concatenate(passes), (count, size)).astype(np.int32)

    def _encode(self, rollout: Rollout, shoved: NDArray[np.bool_]) -> Batch:
        def inputs(obs: Floats) -> Singles:
            flat = self._encoder(obs.reshape(-1, obs.shape[-1]), rollout.task_ids.ravel())
            return flat.reshape(*obs.shape[:2], -1)

        return Batch(
            inputs=inputs(rollout.obs),
            next_inputs=inputs(rollout.next_obs),
            task_ids=rollout.task_ids.astype(np.int32),
            actions=rollout.actions,
            rewards=rollout.rewards.astype(np.float32),
            terminated=rollout.terminated,
            truncated=rollout.truncated,
            shoved=shoved,
        )
