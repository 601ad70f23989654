"""The acting side of a learner: its random stream, encoder, shoves and sharing of environments."""

from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from handiwork.algos.online import OnlineConfig, RewardConfig
from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.allocation import allocate
from handiwork.learn.exploration import Shoves
from handiwork.learn.inputs import Encoder, Singles
from handiwork.learn.rollouts import Act, Collector, Rollout
from handiwork.policy.network import Layers, NetworkPolicy, forward
from handiwork.sim.pool import Floats, Ints


class Anchors(NamedTuple):
    outputs: Any  # before clipping or squashing
    known: Any  # whether that policy learned the task


class Explorer:
    """Building one plays the random steps in `warm_up`, which the encoder is fitted to."""

    def __init__(
        self, config: OnlineConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        assert config.inputs is not None
        self._config = config
        self.collector = collector
        self.rng = np.random.default_rng([seed, 1])  # apart from the pool's stream
        if isinstance(config, RewardConfig) and config.reward:
            collector.reward = config.reward
        self.warm_up = collector.warm_up(self.rng)
        collector.retry_chance = config.retry_chance
        if start:  # random episodes would make it look unlearned
            for episodes in collector.recent:
                episodes.clear()
        tasks = collector.pool.tasks
        if collector.reward == "success" and not collector.pool.reports_success:
            raise InputError(f"reward must be dense for {tasks[0]}, which reports no success")
        self.num_tasks = len(tasks)
        self._known = np.array([start is not None and task in start.tasks for task in tasks])
        self.start = start = start.for_tasks(tasks) if start else None
        self.action_size = self.warm_up.actions.shape[-1]
        seen = np.concatenate(self.warm_up.obs)
        self.encoder = start.encoder if start else Encoder.fit(config.inputs, seen, self.num_tasks)
        self.shoves = Shoves(collector.pool.num_envs, config.shove_steps, self.rng)

    def shove_chances(self) -> Floats:
        """For each task, at each decision."""
        assert self._config.shove_chance is not None
        chance = self._config.shove_chance * self.collector.action_repeat
        return chance * (1.0 - self.collector.success_rates())

    def explore(
        self, act: Act, decisions: int, squash: bool = False
    ) -> tuple[Rollout, NDArray[np.bool_]]:
        """Collect with ``act``. Return the rollout, and which of its actions were shoves."""
        return self.shoves.collect(self.collector, act, self.shove_chances(), decisions, squash)

    def adapt(self, rollout: Rollout) -> None:
        """Follow the observations' statistics, and move environments to the tasks that fail."""
        self.encoder = self.encoder.updated(np.concatenate(rollout.obs))
        pool, rates = self.collector.pool, self.collector.success_rates()
        assert self._config.solved_share
        pool.assign_tasks(allocate(pool.assigned_tasks, rates, self._config.solved_share))

    def anchors(self, inputs: Singles, task_ids: Ints) -> Anchors | None:
        """What the starting policy, if there is one, does on these inputs."""
        if self.start is None:
            return None
        flat = inputs.reshape(-1, inputs.shape[-1])
        outputs = forward(self.start.layers, flat, task_ids.ravel(), self.start.heads)
        return Anchors(outputs.reshape(*task_ids.shape, -1), self._known[task_ids])

    def policy(self, layers: Layers, log_std: Singles, squash: bool) -> NetworkPolicy:
        pool, taught = self.collector.pool, bool(self.start and self.start.taught)
        network = self.encoder, layers, log_std, pool.action_bounds, squash
        return NetworkPolicy(pool.tasks, *network, pool.hides_goal, taught)

    def state(self) -> Tree:
        return {
            "random": dict(self.rng.bit_generator.state),
            "encoder": asdict(self.encoder),
            "shoves": self.shoves.state(),
        }

    def restore(self, state: Tree) -> None:
        self.rng.bit_generator.state = state["random"]
        self.encoder = Encoder(**state["encoder"])
        self.shoves.restore(state["shoves"])
