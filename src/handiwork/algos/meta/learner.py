"""What the three meta-learners share: their trials, and their checkpoints."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import numpy as np

from handiwork.algos.meta.augmentation import Augmentation
from handiwork.algos.meta.config import MetaConfig
from handiwork.algos.meta.inputs import ACTION_DIM, Preprocessor, Transition
from handiwork.algos.meta.policy import TrainedMetaPolicy
from handiwork.files import Arrays, Tree
from handiwork.learn.algorithm import Learner
from handiwork.learn.collector import Collector, Mask, Rollout
from handiwork.learn.stored import from_stored, to_stored
from handiwork.learn.wrappers import KeepGoals
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.sim.pool import Floats

MOVE_STEPS = 12  # the longest random move


class Trials:
    """Learners play through this and not the pool, so no goal, task or ``info`` reaches them.

    An environment keeps its task, and keeps its goal until `begin` or `assign_goals`.
    """

    def __init__(self, collector: Collector, config: MetaConfig) -> None:
        self._collector, self._repeat = collector, config.action_repeat
        self.count = collector.pool.num_envs
        self.augmentation = Augmentation(config, self.count)

    @property
    def obs(self) -> Floats:
        return self.augmentation.seen(self._collector.obs)

    def begin(self, fresh: Mask | None = None, group: int = 1) -> None:
        """Start trials on new goals. Each ``group`` environments in a row share one."""
        pool = self._collector.pool
        goals = pool.np_random.integers(pool.num_goals, size=self.count // group)
        fresh = np.ones(self.count, bool) if fresh is None else fresh
        self._collector.restart(fresh, np.repeat(goals, group))
        self.augmentation.draw(fresh, group, self._collector.obs, pool.np_random)

    def assign_goals(self) -> None:
        """Give a task's environments different goals, as far as those go."""
        goals = np.arange(self.count) % self._collector.pool.num_goals
        self._collector.restart(np.ones(self.count, bool), goals)

    def step(self, actions: Float32s) -> Transition:
        played = self._play(self.augmentation.played(actions), self._repeat)
        ended = played.truncated[-1] | played.terminated[-1]
        before, after = map(self.augmentation.seen, (played.obs[0], played.next_obs[-1]))
        return Transition(before, actions, played.rewards.T, after, ended)

    def random_observations(self, rng: np.random.Generator) -> Floats:
        """Those of a few random moves, to fit a normaliser to. The trials go on from there."""
        moves = rng.uniform(-1, 1, (self.count, ACTION_DIM)).astype(np.float32)
        return np.concatenate(self._play(moves, 20).obs)

    def _play(self, actions: Float32s, steps: int) -> Rollout:
        return self._collector.collect(lambda obs, task_ids: actions, steps, wrappers=[KeepGoals()])


class MetaLearner(Learner):
    method: ClassVar[str]
    network: Any
    train_state: Any  # a tree of weights and optimisers' moments
    buffers: Arrays  # all else that later iterations depend on

    def __init__(self, config: MetaConfig, collector: Collector, seed: int) -> None:
        assert config.inputs and config.episode_steps
        self._tasks = collector.pool.tasks  # only to label the policy's file
        self._trials, self._steps = Trials(collector, config), config.episode_steps
        self._rng = np.random.default_rng([seed, 1])
        encoder = Encoder.fit(config.inputs, self._trials.random_observations(self._rng), 1)
        self._preprocessor = Preprocessor(encoder, config.reward, config.action_repeat)

    @abstractmethod
    def weights(self) -> Arrays:
        """The policy's, as NumPy arrays."""

    def policy(self) -> TrainedMetaPolicy:
        parts = self.method, self.network, self.weights(), self._preprocessor
        return TrainedMetaPolicy(*parts, self._tasks, self._steps)

    def state(self) -> Tree:
        encoder = self._preprocessor.encoder
        return {
            "learned": to_stored(self.train_state),
            "kept": self._kept(),
            "scales": np.array([encoder.mean, encoder.std]),
            "random": dict(self._rng.bit_generator.state),
        }

    def restore(self, state: Tree) -> None:
        self.train_state = from_stored(self.train_state, state["learned"])
        for name, array in self._kept().items():
            array[...] = state["kept"][name]
        self._preprocessor.encoder.mean[:], self._preprocessor.encoder.std[:] = state["scales"]
        self._rng.bit_generator.state = state["random"]

    def _kept(self) -> Arrays:
        return self.buffers | self._trials.augmentation.arrays


def numbers(metrics: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in jax.device_get(metrics).items()}
