"""How RL², MAML and PEARL adapt within a trial."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from handiwork.algos.meta import reward_summaries
from handiwork.algos.meta.inputs import (
    ACTION_DIM,
    FEEDBACK_SIZE,
    OBSERVATION_DIM,
    Preprocessor,
    Transition,
)
from handiwork.algos.meta.networks import RecurrentNetwork, Samples, posterior
from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.learn.collector import Mask
from handiwork.policy.adaptive import Agent
from handiwork.policy.encoder import Float32s
from handiwork.policy.interface import MAX_OBSERVATION, as_numbers
from handiwork.policy.layers import Layers
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats

_SHAPES = {"observation": (OBSERVATION_DIM,), "action": (ACTION_DIM,), "reward": ()}


class RepeatingAgent(Agent):
    """It repeats each action for a few steps, as in training. Only `feed` changes what it knows."""

    def __init__(
        self, network: Any, weights: Arrays, preprocessor: Preprocessor, seed: int
    ) -> None:
        self._network, self._weights, self._preprocessor = network, weights, preprocessor
        self._rng = np.random.default_rng(seed)
        self._obs, self._action = np.zeros(OBSERVATION_DIM), np.zeros(ACTION_DIM, np.float32)
        self._rewards: list[float] = []  # since the action was chosen
        self._begin()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies share what never changes."""
        memo |= {id(part): part for part in (self._network, self._weights, self._preprocessor)}
        twin = copy.copy(self)
        twin.__dict__ = copy.deepcopy(self.__dict__, memo)
        return twin

    def act(self, obs: ArrayLike, explore: bool = False) -> Actions:
        seen = checked("observation", obs)
        if not self._rewards:
            self._action = self._decide(seen[None], explore)[0].astype(np.float32)
        return self._action.clip(-1.0, 1.0)

    def feed(
        self, obs: ArrayLike, action: ArrayLike, reward: float, next_obs: ArrayLike, ended: bool
    ) -> None:
        before, after = checked("observation", obs), checked("observation", next_obs)
        played, reward = checked("action", action), float(checked("reward", reward))
        if not self._rewards:
            self._obs = before
            if not np.array_equal(played, self._action.clip(-1.0, 1.0)):
                self._action = played.astype(np.float32)
        self._rewards.append(reward)
        if ended or len(self._rewards) == self._preprocessor.action_repeat:
            parts = self._obs, self._action, self._rewards, after, bool(ended)
            self._learn(Transition._make(np.array([part]) for part in parts))
            self._rewards = []

    def _noise(self, log_std: Any) -> Float32s:
        return np.exp(log_std) * self._rng.standard_normal(ACTION_DIM, np.float32)

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _decide(self, obs: Floats, explore: bool) -> Float32s: ...

    @abstractmethod
    def _learn(self, step: Transition) -> None: ...


class Memory:
    """RL²'s state, with a row for each trial. It outlasts episodes; only `forget` clears it."""

    def __init__(self, network: RecurrentNetwork, preprocessor: Preprocessor, count: int) -> None:
        self._network, self._preprocessor = network, preprocessor
        self.arrays: Arrays = reward_summaries.zeros(count) | {
            "hidden": np.zeros((count, network.cells), np.float32),
            "feedback": np.zeros((count, FEEDBACK_SIZE), np.float32),
        }

    def inputs(self, obs: Floats) -> Float32s:
        parts: list[Any] = [self._preprocessor.inputs(obs)]
        if self._network.memory != "none":
            parts.append(self.arrays["feedback"])
        if self._network.memory == "clues":
            parts.append(reward_summaries.features(self.arrays, obs))
        return np.hstack(parts, dtype=np.float32)

    def update(self, step: Transition, hidden: Float32s) -> None:
        self.arrays["hidden"][:] = hidden
        actions = np.clip(step.actions, -1.0, 1.0)
        rewards = self._preprocessor.mean_reward(step.rewards)
        self.arrays["feedback"][:] = np.column_stack([actions, rewards, np.zeros(len(actions))])
        if self._network.memory == "clues":
            reward_summaries.update(self.arrays, step.next_obs, step.rewards[:, -1])

    def end_episodes(self, ended: Mask) -> None:
        self.arrays["feedback"][ended, -1] = 1.0
        reward_summaries.end_episodes(self.arrays, ended)

    def forget(self, trials: Mask) -> None:
        for array in self.arrays.values():
            array[trials] = 0


class RecurrentAgent(RepeatingAgent):
    def _begin(self) -> None:
        self._memory = Memory(self._network, self._preprocessor, 1)
        self._cache: dict[bytes, Any] = {}  # what `act` worked out, which `feed` needs again

    def _decide(self, obs: Floats, explore: bool) -> Float32s:
        means: Float32s = self._forward(obs)[0]
        return means + self._noise(self._weights["log_std"]) if explore else means

    def _learn(self, step: Transition) -> None:
        self._memory.update(step, self._forward(step.obs)[1])
        self._memory.end_episodes(step.ended)
        self._cache = {}

    def _forward(self, obs: Floats) -> Any:
        if (key := obs.tobytes()) not in self._cache:
            inputs, hidden = self._memory.inputs(obs), self._memory.arrays["hidden"]
            self._cache = {key: self._network.step(Layers(np, self._weights), inputs, hidden)}
        return self._cache[key]


class GradientAgent(RepeatingAgent):
    """It explores with its weights, and acts after a gradient step on the episodes of those.

    With the network's ``step_episodes``, that many episodes make the step lasting, and it explores
    on from there. Later steps shrink with the root of their number, so that they settle.
    """

    def _begin(self) -> None:
        self._episodes: list[Transition] = []
        self._episode: list[Transition] = []
        self._exploring, self._steps = self._weights, 0
        self._adapted: Arrays | None = self._weights

    def _decide(self, obs: Floats, explore: bool) -> Float32s:
        weights = self._exploring if explore else self._adapted or self._adapt()
        means: Float32s = self._network.means(np, weights, self._preprocessor.inputs(obs))
        return means + self._noise(weights["log_std"]) if explore else means

    def _learn(self, step: Transition) -> None:
        rewards = self._preprocessor.mean_reward(step.rewards).astype(np.float64)
        self._episode.append(step._replace(rewards=rewards))
        if step.ended[0]:
            self._episodes.append(
                Transition(*map(np.concatenate, zip(*self._episode, strict=True)))
            )
            self._episode, self._adapted = [], None
            if len(self._episodes) == self._network.step_episodes:
                self._exploring, self._episodes = self._adapt(), []
                self._steps += 1

    def _adapt(self) -> Arrays:
        network, weights = self._network, self._exploring
        inputs = [self._preprocessor.inputs(episode.obs) for episode in self._episodes]
        advantages = network.advantages(inputs, [episode.rewards for episode in self._episodes])
        played = np.concatenate(inputs), np.concatenate([e.actions for e in self._episodes])
        samples = Samples(*played, advantages, network.log_probs(np, weights, *played))
        share = len(inputs) / (network.step_episodes or len(inputs)) / (1 + self._steps) ** 0.5
        adapted: Arrays = network.adapted(np, weights, samples, share)
        self._adapted = adapted
        return adapted


class LatentAgent(RepeatingAgent):
    """It explores by posterior sampling, once per episode, and acts on the posterior's mean."""

    def _begin(self) -> None:
        self._evidence = np.zeros((1, 2, self._network.latent_size), np.float32)
        self._context: list[Float32s] = []
        self._draw = self._rng.standard_normal(self._network.latent_size)

    def _decide(self, obs: Floats, explore: bool) -> Float32s:
        mean, std = posterior(self._evidence)
        net, latents = Layers(np, self._weights), mean + explore * std * self._draw
        means, log_std = self._network.actor(net, self._preprocessor.inputs(obs), latents)
        return np.tanh(means + self._noise(np.minimum(log_std, 2.0)) if explore else means)

    def _learn(self, step: Transition) -> None:
        self._context.append(self._preprocessor.context(step, self._network.trends))
        if step.ended[0]:
            context, self._context = np.stack(self._context, axis=1), []
            self._evidence += self._network.evidence(Layers(np, self._weights), context)
            self._draw = self._rng.standard_normal(self._network.latent_size)


def checked(name: str, value: ArrayLike) -> Floats:
    array = as_numbers(value).copy()
    if array.shape != _SHAPES[name]:
        raise InputError(f"an agent takes one {name} of shape {_SHAPES[name]}, not {array.shape}")
    if not np.maximum.reduce(np.abs(array), None) <= MAX_OBSERVATION:
        raise InputError(f"the {name} holds NaN, or a value that is too large")
    return array
