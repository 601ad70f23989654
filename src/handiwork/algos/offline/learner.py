"""The learner of IQL and TD3+BC: it feeds an agent batches of stored transitions."""

import math
from dataclasses import replace

import numpy as np

from handiwork.algos.offline.config import OfflineConfig
from handiwork.files import Tree
from handiwork.learn.actor_critic import Agent, Batch, Schedule, equal_calls, means_of
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.replay import reward_scales
from handiwork.learn.stored_transitions import StoredTransitions, rewarded_episodes
from handiwork.policy.encoder import Encoder
from handiwork.policy.network import NetworkPolicy

_ROUND_UPDATES = 100
_FITTED_STEPS = 100_000  # that the normaliser's statistics come from
_NOISE = 0.2  # the standard deviation that fine-tuning starts to explore with


class OfflineLearner(Learner):
    def __init__(
        self, config: OfflineConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        assert config.demos and config.reward and config.inputs and config.n_step
        assert config.gamma is not None
        self._config, self._collector, pool = config, collector, collector.pool
        self._rng, self._tasks = np.random.default_rng([seed, 1]), len(pool.tasks)
        episodes = rewarded_episodes(config.demos, pool, config.reward)
        self._data = StoredTransitions(episodes, pool, config.reward, config.n_step, config.gamma)
        self._scales = reward_scales(self._data.reward_sizes(), config.n_step, config.gamma)
        if start := start and start.for_tasks(pool.tasks):
            self._encoder = start.encoder
        else:
            seen = self._data.sample(np.arange(_FITTED_STEPS) % self._tasks, self._rng).obs
            self._encoder = Encoder.fit(config.inputs, seen.astype(np.float64), self._tasks)
            self._encoder = replace(self._encoder, count=0)
        self.agent: Agent = config.agent()(
            self._encoder.size, pool.sizes[1], self._tasks, self._rng
        )
        if start:
            self.agent.start_from(start.layers, start.log_std.mean(axis=0))

    def policy(self) -> NetworkPolicy:
        pool = self._collector.pool
        log_std = np.full((self._tasks, pool.sizes[1]), math.log(_NOISE), np.float32)
        network = self._encoder, self.agent.actor(), log_std, pool.action_bounds, True
        return NetworkPolicy(pool.tasks, *network, pool.hides_goal, taught=True)

    def iterate(self, progress: float) -> dict[str, float]:
        config = self._config
        rate = np.float32(config.learning_rate_at(progress))
        schedule = Schedule(rate, rate, cloning_weight=np.float32(1.0))
        calls = equal_calls(_ROUND_UPDATES, config.batch_size)
        metrics = [self.agent.learn(self._batches(updates), schedule) for updates in calls]
        self._collector.count(_ROUND_UPDATES * config.batch_size)
        return means_of(metrics)

    def state(self) -> Tree:
        return {"learned": self.agent.state(), "random": dict(self._rng.bit_generator.state)}

    def restore(self, state: Tree) -> None:
        self.agent.restore(state["learned"])
        self._rng.bit_generator.state = state["random"]

    def _batches(self, updates: int) -> Batch:
        task_ids = self._rng.integers(self._tasks, size=(updates, self._config.batch_size))
        drawn = self._data.sample(task_ids, self._rng)
        inputs = self._encoder(drawn.obs, task_ids)
        return Batch(
            inputs=inputs,
            task_ids=task_ids.astype(np.int32),
            actions=drawn.actions,
            rewards=drawn.rewards * self._scales[task_ids],
            discounts=drawn.discounts,
            next_inputs=self._encoder(drawn.next_obs, task_ids),
            pairs=(inputs, drawn.actions),
        )
