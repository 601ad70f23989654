"""A pool as a meta-learner meets it: trials of several episodes, each on one unknown goal."""

import numpy as np

from handiwork.algos.meta.inputs import Held, Mask, Senses
from handiwork.learn.collector import Collector
from handiwork.learn.wrappers import KeepGoals
from handiwork.policy.encoder import Encoder, Float32s
from handiwork.sim.pool import Floats, Ints

_RULES = (KeepGoals(),)


class Trials:
    """Learners get this in place of the pool, so no goal, task or ``info`` can reach them.

    An environment keeps its task, and keeps its goal until `begin` or `deal`.
    """

    def __init__(self, collector: Collector, action_repeat: int) -> None:
        self._collector, self._repeat = collector, action_repeat
        self.count = collector.pool.num_envs

    @property
    def obs(self) -> Floats:
        return self._collector.obs

    def begin(self, fresh: Mask | None = None, together: int = 1) -> None:
        """Start trials on new goals. Each ``together`` environments in a row share one."""
        pool = self._collector.pool
        goals = pool.np_random.integers(pool.num_goals, size=self.count // together)
        self._restart(np.repeat(goals, together), fresh)

    def deal(self) -> None:
        """Give a task's environments different goals, as far as those go."""
        pool = self._collector.pool
        self._restart(np.arange(self.count) % pool.num_goals, None)

    def hold(self, actions: Float32s) -> Held:
        played = self._collector.collect(
            lambda obs, task_ids: actions, self._repeat, wrappers=_RULES
        )
        ended = played.truncated[-1] | played.terminated[-1]
        return Held(played.obs[0], actions, played.rewards.T, played.next_obs[-1], ended)

    def senses(self, inputs: str, reward: str, rng: np.random.Generator) -> Senses:
        """With inputs scaled by a few random moves. Those leave the trials begun."""
        shape = self.count, self._collector.pool.sizes[1]
        moves = rng.uniform(-1, 1, shape).astype(np.float32)
        seen = self._collector.collect(lambda obs, task_ids: moves, 20, wrappers=_RULES).obs
        encoder = Encoder.fit(inputs, np.concatenate(seen), 1)
        return Senses(encoder, reward, self._repeat)

    def _restart(self, goals: Ints, fresh: Mask | None) -> None:
        self._collector.restart(np.ones(self.count, bool) if fresh is None else fresh, goals)
