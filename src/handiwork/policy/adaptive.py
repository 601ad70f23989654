"""The public interface of policies that adapt."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError
from handiwork.policy.interface import Policy, as_numbers
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.suites import ALL_TASKS, EPISODE_STEPS, find_suite

_FIELDS = ("observations", "actions", "rewards")


class Agent(ABC):
    """One trial: some episodes on one unknown task and goal. `copy.deepcopy` must work on it."""

    @abstractmethod
    def act(self, obs: ArrayLike, explore: bool = False) -> Actions:
        """The action for one observation. ``explore`` holds in adaptation episodes."""

    @abstractmethod
    def feed(
        self, obs: ArrayLike, action: ArrayLike, reward: float, next_obs: ArrayLike, ended: bool
    ) -> None:
        """Take in one step. ``ended`` marks an episode's last."""


class MetaPolicy(Policy):
    """A policy that adapts. To score your own, subclass this and give `begin_trial`."""

    tasks = ALL_TASKS
    needs_task = False
    hides_goal: bool | None = True
    adaptation_steps = EPISODE_STEPS  # of each adaptation episode; the rest is not played
    deterministic = False  # unless it explores; one scored episode can then stand for all three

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

    def step(self, carry: Any, obs: Floats, task_ids: Ints) -> NoReturn:
        self.check_standalone()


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
