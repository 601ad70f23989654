"""The acting side of a learner: its random stream, encoder, shoves and sharing of environments."""

import numpy as np
from numpy.typing import NDArray

from handiwork.algos.interface import AlgoConfig
from handiwork.files import Tree
from handiwork.learn.allocation import allocate
from handiwork.learn.exploration import Shoves
from handiwork.learn.inputs import Encoder, Singles
from handiwork.learn.rollouts import Act, Collector, Rollout
from handiwork.policy.network import Layers, NetworkPolicy
from handiwork.sim.pool import Floats, Ints


class Explorer:
    """Building one plays the random steps in `warm_up`, which the encoder is fitted to."""

    def __init__(
        self, config: AlgoConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        assert config.inputs is not None
        self._config = config
        self.collector = collector
        self.rng = np.random.default_rng([seed, 1])  # apart from the pool's stream
        self.warm_up = collector.warm_up(self.rng)
        self.num_tasks = len(collector.pool.tasks)
        self.action_size = self.warm_up.actions.shape[-1]
        seen = np.concatenate(self.warm_up.obs)
        self.encoder = start.encoder if start else Encoder.fit(config.inputs, seen, self.num_tasks)
        self._shoves = Shoves(collector.pool.num_envs, config.shove_steps, self.rng)

    def explore(
        self, act: Act, steps: int, squash: bool = False
    ) -> tuple[Rollout, NDArray[np.bool_]]:
        """Collect with ``act``. Return the rollout, and which of its steps were shoves."""
        chances = (self._config.shove_chance or 0.0) * (1.0 - self.collector.success_rates())

        def shoving(obs: Floats, task_ids: Ints) -> Singles:
            return self._shoves.apply(act(obs, task_ids), chances[task_ids])

        return self.collector.collect(shoving, steps, squash), self._shoves.take_history()

    def adapt(self, rollout: Rollout) -> None:
        """Follow the observations' statistics, and move environments to the tasks that fail."""
        self.encoder = self.encoder.updated(np.concatenate(rollout.obs))
        pool, rates = self.collector.pool, self.collector.success_rates()
        pool.assign_tasks(allocate(pool.assigned_tasks, rates, self._config.solved_share))

    def policy(self, layers: Layers, log_std: Singles, squash: bool) -> NetworkPolicy:
        pool = self.collector.pool
        return NetworkPolicy(
            pool.tasks, self.encoder, layers, log_std, pool.action_bounds, squash, pool.hides_goal
        )

    def state(self) -> Tree:
        return {
            "random": dict(self.rng.bit_generator.state),
            "encoder": vars(self.encoder),
            "shoves": self._shoves.state(),
        }

    def restore(self, state: Tree) -> None:
        self.rng.bit_generator.state = state["random"]
        self.encoder = Encoder(**state["encoder"])
        self._shoves.restore(state["shoves"])
