"""Behaviour cloning: regression on the actions of recorded episodes."""

import hashlib
from dataclasses import replace

import numpy as np

from handiwork.algos.imitation.cloning import Cloner
from handiwork.algos.imitation.config import BCConfig
from handiwork.algos.imitation.dataset import LabelledDataset
from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector
from handiwork.learn.wrappers import end_after_success
from handiwork.policy.encoder import Encoder
from handiwork.policy.network import NetworkPolicy
from handiwork.sim.actions import unit_actions
from handiwork.sim.suites import GOAL

_ROUND_UPDATES = 100
_PLAYED_STEPS = 100  # per environment and round
_FITTED_STEPS = 100_000  # the most that the encoder's statistics come from


class BC(Learner):
    """It also plays a little in each round, only for the learning curves."""

    def __init__(
        self, config: BCConfig, collector: Collector, seed: int, start: NetworkPolicy | None
    ) -> None:
        self._collector, self._seed, self._start = collector, seed, start
        self._prepare(config)

    def _prepare(self, config: BCConfig) -> None:
        collector, start = self._collector, self._start
        self._config, self._rng = config, np.random.default_rng([self._seed, 1])
        pool = collector.pool
        after_success = None if pool.settings.suite.spec.terminates else config.steps_after_success
        self._wrappers = end_after_success(collector, after_success)
        episodes = config.episodes(pool)
        lengths = [episode.steps_until(after_success) for episode in episodes]
        self._dataset, digest = LabelledDataset(sum(lengths), *pool.sizes), hashlib.sha256()
        for episode, steps in zip(episodes, lengths, strict=True):
            obs = episode.observations[:steps].copy()
            if pool.hides_goal:
                obs[:, GOAL] = 0.0
            actions = unit_actions(episode.actions[:steps], pool.action_bounds)
            self._dataset.add(obs, np.full(steps, pool.tasks.index(episode.task)), actions)
            digest.update(actions.tobytes())
        self._digest = digest.hexdigest()
        if start:
            start = start.for_tasks(pool.tasks)
            self._encoder = start.encoder
        else:
            assert config.inputs
            seen = self._dataset.sample((_FITTED_STEPS,), self._rng)[0].astype(np.float64)
            self._encoder = replace(Encoder.fit(config.inputs, seen, len(pool.tasks)), count=0)
        self._cloner = Cloner(config, pool, self._encoder.size, self._rng, start)

    def policy(self) -> NetworkPolicy:
        return self._cloner.policy(self._encoder)

    def iterate(self, progress: float) -> dict[str, float]:
        drawn = self._collector.env_steps + _ROUND_UPDATES * self._config.batch
        loss = self._cloner.fit(self._dataset, self._encoder, _ROUND_UPDATES, progress, 0.0)
        if (policy := self.policy()).is_finite():
            self._collector.collect(policy.mean, _PLAYED_STEPS, wrappers=self._wrappers)
        self._collector.env_steps = drawn  # the budget counts what is learned from
        return {"losses/cloning_loss": float(loss)}

    def state(self) -> Tree:
        random = dict(self._rng.bit_generator.state)
        return {"student": self._cloner.state(), "random": random, "demos": self._digest}

    def restore(self, state: Tree) -> None:
        if state["demos"] != self._digest:  # perhaps it began with the failed ones too
            self._prepare(replace(self._config, keep_failed=True))
        if state["demos"] != self._digest:
            raise InputError(
                f"cannot resume: {self._config.demos} does not hold the episodes that this run "
                "began with. For a new run from its policy, give it as --model-path"
            )
        self._cloner.restore(state["student"])
        self._rng.bit_generator.state = state["random"]
