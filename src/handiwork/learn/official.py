"""The benchmark's published rules for training, and a collector that holds a learner to them.

A learner may do whatever it could to any Gymnasium environment through ``reset`` and ``step``. This
guards against accidents: code that wants to can always reach past it.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from handiwork.errors import InputError
from handiwork.learn.collector import Collector, Endings, Mask, Rollout, Step, Wrapper
from handiwork.policy.encoder import Float32s
from handiwork.sim.actions import random_actions
from handiwork.sim.pool import Ints, Pool
from handiwork.sim.suites import EPISODE_STEPS

_FLAG = "the success flag, or anything else from info"
_EPISODES = f"an episode other than {EPISODE_STEPS} steps from a reset"
_FACTS = (
    *("tasks", "task_ids", "assigned_tasks", "num_envs", "sizes", "action_bounds", "choices"),
    *("hides_goal", "settings", "single_observation_space", "single_action_space"),
    *("observation_space", "action_space"),
)


class BrokenRuleError(InputError, AttributeError):
    """An `AttributeError` too, so that a learner can test for what a pool offers."""


def _forbid(what: str) -> NoReturn:
    raise BrokenRuleError(f"the official protocol does not allow {what}")


class OfficialPool:
    """A pool's sizes and tasks, and nothing that reads or changes its episodes."""

    reports_success = False

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def assign_tasks(self, task_ids: Ints) -> None:
        if not np.array_equal(np.sort(task_ids), self._pool.assigned_tasks):
            _forbid("more steps for one task than for another")

    def __getattr__(self, name: str) -> Any:
        if name not in _FACTS:
            _forbid(f"pool.{name}: the simulator is reached through collect and unroll alone")
        return getattr(self._pool, name)


class OfficialCollector:
    """What a learner is given in place of the run's `Collector`."""

    cluster = None

    def __init__(self, collector: Collector) -> None:
        vars(self).update(_collector=collector, pool=OfficialPool(collector.pool))

    def collect(self, *arguments: Any, wrappers: Sequence[Wrapper] = (), **options: Any) -> Rollout:
        return self._collector.collect(*arguments, wrappers=self._held(wrappers), **options)

    def unroll(self, *arguments: Any, wrappers: Sequence[Wrapper] = (), **options: Any) -> Any:
        return self._collector.unroll(*arguments, wrappers=self._held(wrappers), **options)

    def warm_up(self, rng: np.random.Generator, wrappers: Sequence[Wrapper] = ()) -> Rollout:
        """One whole episode at random. Episodes stay in step, since none may be cut short."""

        def at_random(obs: Any, task_ids: Ints) -> Float32s:
            return random_actions(self.pool.action_bounds, None, len(obs), rng)

        return self.collect(at_random, EPISODE_STEPS, wrappers=wrappers)

    def _held(self, wrappers: Sequence[Wrapper]) -> list[Wrapper]:
        return [_Held(wrapper, self) for wrapper in wrappers]

    def __getattr__(self, name: str) -> Any:
        if name not in ("obs", "env_steps"):
            known = {"restart": _EPISODES, "success_rates": _FLAG, "recent": _FLAG}
            _forbid(f"collector.{name}" + f": {known.get(name)}" * (name in known))
        return getattr(self._collector, name)

    def __setattr__(self, name: str, value: Any) -> None:
        _forbid(f"setting collector.{name}: every simulator step is counted")


class _BlindStep(Step):
    successes = since_success = property(lambda self: _forbid(_FLAG))


class _BlindEndings(Endings):
    solved = goals = property(lambda self: _forbid(_FLAG))


class _Held(Wrapper):
    """A learner's wrapper, which may change actions and rewards, and sees no success."""

    def __init__(self, wrapper: Wrapper, collector: Any) -> None:
        self._wrapper, self._collector = wrapper, collector

    def actions(self, actions: Float32s, task_ids: Ints, repeat: int) -> Float32s:
        return self._wrapper.actions(actions, task_ids, repeat)

    def step(self, step: Step) -> Step:
        changed = self._wrapper.step(_blind(step))
        if (changed.terminated != step.terminated).any() or (
            changed.truncated != step.truncated
        ).any():
            _forbid(_EPISODES)
        return step._replace(rewards=changed.rewards)

    def after_action(self, last: Step, unsolved: Mask) -> None:
        self._wrapper.after_action(_blind(last), ~(last.terminated | last.truncated))

    def start_episodes(self, collector: Collector, endings: Endings) -> None:
        blank: Any = None
        blind = _BlindEndings(endings.ended, blank, endings.task_ids, blank)
        self._wrapper.start_episodes(self._collector, blind)


def _blind(step: Step) -> Step:
    blank: Any = None
    ends = step.terminated.copy(), step.truncated.copy()
    return _BlindStep(step.rewards, *ends, step.task_rewards, blank, blank)
