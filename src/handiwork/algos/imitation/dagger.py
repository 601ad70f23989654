"""DAgger (Ross et al., arXiv 1011.0686): clone a teacher on the states that the learner visits.

The scripted experts are plain Python. So each round's steps are labelled while the network
learns from the rounds before it.
"""

import math
from collections.abc import Callable

import numpy as np

from handiwork.algos.imitation.cloning import Cloner
from handiwork.algos.imitation.config import DAggerConfig
from handiwork.algos.imitation.dataset import LabelledDataset
from handiwork.files import Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.explorer import Explorer
from handiwork.policy.encoder import Float32s
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.actions import unit_actions
from handiwork.sim.pool import Floats, Ints


class DAgger(Learner):
    def __init__(
        self,
        config: DAggerConfig,
        collector: Collector,
        seed: int,
        start: NetworkPolicy | None,
        estimate: Callable[[Floats, Ints], Floats] = lambda obs, task_ids: obs,
    ) -> None:
        """The teacher gets the observations, and the learner what ``estimate`` makes of them."""
        self._config, self._estimate = config, estimate
        self._pool = pool = collector.pool
        self._teacher = config.teacher_for(pool)
        self._teacher_ids = np.array([self._teacher.task_id(task) for task in pool.tasks])
        explorer = Explorer(config, collector, seed, start, None, config.steps_after_success)
        self._explorer = explorer
        self._cloner = Cloner(config, pool, explorer.encoder.size, explorer.rng, explorer.start)
        self._dataset = LabelledDataset(config.buffer_size, *pool.sizes)

    def policy(self) -> NetworkPolicy:
        return self._cloner.policy(self._explorer.encoder)

    def iterate(self, progress: float) -> dict[str, float]:
        config, explorer = self._config, self._explorer
        first = not len(self._dataset)
        guided = (explorer.start is None or config.sees) and (
            first or progress < config.teacher_share
        )
        policy, seen = self.policy(), []

        def act(obs: Floats, task_ids: Ints) -> Float32s:
            seen.append(self._estimate(obs, task_ids))
            actions = self._label(obs, task_ids) if guided else policy.mean(seen[-1], task_ids)
            return actions + config.noise * explorer.rng.standard_normal(actions.shape, np.float32)

        rollout = explorer.explore(act, config.rollout_steps)[0]
        explorer.adapt(rollout)
        obs, task_ids = np.concatenate(rollout.obs), rollout.task_ids.ravel()
        if first:
            self._dataset.add(np.concatenate(seen), task_ids, self._label(obs, task_ids))
        updates = math.ceil(config.draws_per_step * len(obs) / config.batch)
        loss = self._cloner.fit(
            self._dataset, explorer.encoder, updates, progress, config.newest_share
        )
        if not first:
            self._dataset.add(np.concatenate(seen), task_ids, self._label(obs, task_ids))
        return {"losses/cloning_loss": float(loss), "charts/teacher_acts": float(guided)}

    def state(self) -> Tree:
        return {
            "student": self._cloner.state(),
            "explorer": self._explorer.state(),
            "dataset": self._dataset.state(),
        }

    def restore(self, state: Tree) -> None:
        self._cloner.restore(state["student"])
        self._explorer.restore(state["explorer"])
        self._dataset.restore(state["dataset"])

    def _label(self, obs: Floats, task_ids: Ints) -> Float32s:
        carry = self._teacher.initial_carry(len(obs))
        _, actions = self._teacher.step(carry, obs, self._teacher_ids[task_ids])
        return unit_actions(actions, self._pool.action_bounds)
