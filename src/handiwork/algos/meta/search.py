"""Adapting by search: a new task is often a known one, mirrored or a little lower."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from handiwork.algos.meta.agents import checked
from handiwork.algos.meta.inputs import Preprocessor, is_full_reward
from handiwork.policy.adaptive import Agent
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats

_HANDS, _OBJECTS = np.array([0, 18]), np.array([4, 22])  # now, and a step earlier


class View(NamedTuple):
    """A symmetry: the hand and the first object, mirrored about that object's start."""

    x: float = 1.0
    y: float = 1.0
    lower: float = 0.0  # metres by which the object seems lower

    def seen(self, obs: Floats, centre: Floats) -> Floats:
        obs = obs.copy()
        for axis in np.flatnonzero(np.array([self.x, self.y]) < 0):
            positions = np.concatenate([_HANDS, _OBJECTS]) + axis
            obs[positions] = 2 * centre[axis] - obs[positions]
        obs[_OBJECTS + 2] -= self.lower
        return obs

    def turned(self, action: Any) -> Actions:
        """Into the view, or out of it."""
        return action * np.array([self.x, self.y, 1, 1], np.float32)


PLAIN = View()
# The views of the first episodes. Later ones take the view with the best score.
SCHEDULE = (
    *(PLAIN, PLAIN, View(x=-1), View(y=-1), View(x=-1, y=-1)),
    *(View(lower=0.04), View(x=-1, lower=0.04)),
)


class Attempt(NamedTuple):
    view: View
    agent: Agent  # as the episode began, with the noise that it was about to draw
    steps: int = 0
    score: tuple[bool, float] = (False, 0.0)  # it had the full reward; its mean reward


class SearchingAgent(Agent):
    """It explores with an agent for each view, and is scored on a repeat of its best episode.

    An episode that it did not explore itself goes to the plain view's agent, which then acts.
    """

    def __init__(self, make: Callable[[int], Agent], preprocessor: Preprocessor, seed: int) -> None:
        views = dict.fromkeys(SCHEDULE)
        self._agents = {view: make(seed * len(views) + index) for index, view in enumerate(views)}
        self._preprocessor, self._tried, self._centre = preprocessor, 0, np.zeros(2)
        self._best: Attempt | None = None
        self._trying: Attempt | None = None
        self._playing: Attempt | None = None
        self._rewards: list[float] = []

    def act(self, obs: ArrayLike, explore: bool = False) -> Actions:
        seen = checked("observation", obs)
        if not self._rewards:
            self._centre = seen[4:6]
            self._choose(explore)
        view, agent, noisy_steps, _ = self._current
        explore = explore or len(self._rewards) < noisy_steps
        return view.turned(agent.act(view.seen(seen, self._centre), explore))

    def feed(
        self, obs: ArrayLike, action: ArrayLike, reward: float, next_obs: ArrayLike, ended: bool
    ) -> None:
        view, agent, *_ = self._current
        before = view.seen(checked("observation", obs), self._centre)
        after = view.seen(checked("observation", next_obs), self._centre)
        agent.feed(before, view.turned(checked("action", action)), reward, after, ended)
        self._rewards.append(float(reward))
        if ended:
            self._keep_if_best()
            self._trying, self._playing, self._rewards = None, None, []

    @property
    def _current(self) -> Attempt:
        return self._playing or Attempt(PLAIN, self._agents[PLAIN])

    def _choose(self, explore: bool) -> None:
        best, self._trying = self._best, None
        if explore:
            settled = best and (best.score[0] or self._tried >= len(SCHEDULE))
            view = best.view if best and settled else SCHEDULE[self._tried]
            self._playing = Attempt(view, self._agents[view])
            self._trying = copy.deepcopy(self._playing)
        else:
            self._playing = copy.deepcopy(best)

    def _keep_if_best(self) -> None:
        if self._trying:
            rewards = np.array(self._rewards)
            mean = float(self._preprocessor.mean_reward(rewards))
            score = bool(is_full_reward(rewards).any()), mean
            if not self._best or score > self._best.score:
                self._best = self._trying._replace(steps=len(rewards), score=score)
            self._tried += 1
        elif not self._playing:
            self._best, self._tried = None, 0
