"""An algorithm from outside the package: random search over a linear policy (arXiv 1803.07055).

PYTHONPATH=examples handiwork train search:SearchConfig --task reach
"""

from dataclasses import dataclass

import numpy as np

from handiwork.learners import AlgoConfig, Encoder, Learner, NetworkPolicy


@dataclass(frozen=True, kw_only=True)
class SearchConfig(AlgoConfig):
    """Try random changes to a linear policy, and move towards those that earn more."""

    name = "search"

    spread: float = 0.1
    """The size of a random change."""

    def defaults(self, suite, start):
        return {"envs_per_task": 32, "episode_steps": 50, "learning_rate": 0.05}

    def default_steps(self, suite):
        return 150_000

    def learner(self, collector, seed, start):
        return Search(self, collector, seed)


class Search(Learner):
    def __init__(self, config, collector, seed):
        self.config, self.collector, self.pool = config, collector, collector.pool
        self.rng = np.random.default_rng(seed)
        self.encoder = Encoder.fit(config.inputs, collector.obs, len(self.pool.tasks))
        self.kernel = np.zeros((self.encoder.size, self.pool.sizes[1]), np.float32)

    def iterate(self, progress):
        """Neighbouring environments try one change in opposite directions, on the same goal."""
        config, count = self.config, self.pool.num_envs
        pairs, signs = np.arange(count) // 2, np.resize([1.0, -1.0], count)
        changes = self.rng.standard_normal((count, *self.kernel.shape))[pairs]
        changes *= signs[:, None, None]
        kernels = self.kernel + config.spread * changes

        def act(obs, task_ids):
            return np.einsum("ni,nia->na", self.encoder(obs, task_ids), kernels).astype("f4")

        goals = self.rng.integers(self.pool.num_goals, size=count)[pairs]
        self.collector.restart(np.ones(count, bool), goals)
        returns = self.collector.collect(act, config.episode_steps).rewards.sum(axis=0)
        merits = (returns - returns.mean()) / (returns.std() + 1e-8)
        self.kernel += config.learning_rate_at(progress) * np.tensordot(merits, changes, 1) / count
        return {"metrics/spread_of_returns": float(returns.std())}

    def policy(self):
        tasks, actions = self.pool.tasks, self.pool.sizes[1]
        return NetworkPolicy(
            tasks=tasks,
            encoder=self.encoder,
            layers=[(self.kernel.copy(), np.zeros(actions, np.float32))],
            log_std=np.zeros((len(tasks), actions), np.float32),
            action_bounds=self.pool.action_bounds,
            hides_goal=self.pool.hides_goal,
        )

    def state(self):
        scales = {"mean": self.encoder.mean, "std": self.encoder.std}
        return {"kernel": self.kernel, "random": self.rng.bit_generator.state, **scales}

    def restore(self, state):
        self.kernel[:] = state["kernel"]
        self.encoder.mean[:], self.encoder.std[:] = state["mean"], state["std"]
        self.rng.bit_generator.state = state["random"]
