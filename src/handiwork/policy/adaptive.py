"""Policies that adapt to a task from their own rewards (meta-RL)."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError
from handiwork.policy.interface import Carry, Feedback, Policy, as_numbers, checked_actions
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints, Pool
from handiwork.sim.suites import ALL_TASKS, EPISODE_STEPS, find_suite

_FIELDS = ("observations", "actions", "rewards")


@runtime_checkable
class Adaptive(Protocol):
    """A `Policy` whose carry lasts for a trial: several episodes on one unknown task and goal.

    It explores with `Policy.sample`, and learns its rewards through `Policy.update_carry`.
    """

    adaptation_steps: int  # of each adaptation episode; the rest is not played
    deterministic: bool  # unless it explores; one scored episode can then stand for all three

    def trial_carry(self, seeds: Sequence[int]) -> Carry:
        """The carry at the start of a trial for each seed. `copy.deepcopy` must work on it."""


class Agent(ABC):
    """What acts and adapts in one trial. `copy.deepcopy` must work on it."""

    @abstractmethod
    def act(self, obs: ArrayLike, explore: bool = False) -> Actions:
        """The action for one observation. ``explore`` holds in adaptation episodes."""

    @abstractmethod
    def feed(
        self, obs: ArrayLike, action: ArrayLike, reward: float, next_obs: ArrayLike, ended: bool
    ) -> None:
        """Take in one step. ``ended`` marks an episode's last."""


class MetaPolicy(Policy):
    """An `Adaptive` policy whose carry is a list of agents. A subclass gives `begin_trial`."""

    tasks = ALL_TASKS
    needs_task = False
    hides_goal: bool | None = True
    adaptation_steps = EPISODE_STEPS
    deterministic = False

    @abstractmethod
    def begin_trial(self, seed: int = 0) -> Agent:
        """An agent that has met nothing yet, and shares nothing that changes with any other."""

    def adapt(self, episodes: Iterable[Any], seed: int = 0) -> Agent:
        """A new agent, fed these episodes of one task and goal.

        Each has ``observations`` (steps + 1, 39), ``actions`` (steps, 4) and ``rewards`` (steps),
        as attributes or as keys. `handiwork.load_demos` gives such episodes.
        """
        agent = self.begin_trial(seed)
        for episode in episodes:
            obs, actions, rewards = _read_episode(episode)
            for step, reward in enumerate(rewards):
                ended = step + 1 == len(rewards)
                agent.feed(obs[step], actions[step], reward, obs[step + 1], ended)
        return agent

    def task_id(self, task: str | None) -> int:
        if task and not (suite := find_suite(task)).spec.sawyer:
            raise InputError(f"a meta-learner acts on Meta-World's ML suites, not {suite.name}")
        return 0

    def check_standalone(self) -> NoReturn:
        raise InputError(
            "a meta-learner needs rewards to adapt, and cannot act on lone observations; eval, "
            "video and report take it, and in Python begin_trial() gives an agent"
        )

    def trial_carry(self, seeds: Sequence[int]) -> list[Agent]:
        return [self.begin_trial(seed) for seed in seeds]

    def initial_carry(self, episodes: int) -> list[Agent]:
        return self.trial_carry(range(episodes))

    def observe(self, pool: Pool, obs: Floats, envs: Ints) -> list[Floats | None]:
        """None where the episode is over, so that its agent is not asked to act."""
        return [None if pool.paused[env] else obs[env].copy() for env in envs]

    def step(self, carry: list[Agent], obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        return carry, self._actions(carry, obs, explore=False)

    def sample(
        self, carry: list[Agent], obs: Any, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        return carry, self._actions(carry, obs, explore=True)

    def update_carry(self, carry: list[Agent], feedback: Feedback) -> list[Agent]:
        going, obs, actions, rewards, next_obs, ended = feedback
        for env in np.flatnonzero(going):
            played = obs[env].copy(), actions[env].copy(), float(rewards[env])
            carry[env].feed(*played, next_obs[env].copy(), bool(ended[env]))
        return carry

    def _actions(self, agents: list[Agent], obs: Any, explore: bool) -> Actions:
        actions = np.zeros((len(obs), self.action_size), np.float32)
        for agent, one, row in zip(agents, obs, actions, strict=True):
            if one is not None:
                row[:] = checked_actions(agent.act(one, explore), row.shape, type(agent).act)
        return actions


def _read_episode(episode: Any) -> list[Floats]:
    given = episode if isinstance(episode, Mapping) else getattr(episode, "__dict__", {})
    if missing := [name for name in _FIELDS if given.get(name) is None]:
        raise InputError(f"an episode needs {', '.join(_FIELDS)}; this one lacks {missing[0]}")
    obs, actions, rewards = arrays = [np.atleast_1d(as_numbers(given[name])) for name in _FIELDS]
    if not len(obs) - 1 == len(actions) == len(rewards):
        raise InputError(
            "an episode needs one more observation than actions and rewards, not "
            f"{len(obs)}, {len(actions)} and {len(rewards)}"
        )
    return arrays
