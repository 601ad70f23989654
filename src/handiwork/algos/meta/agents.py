"""How RL², MAML and PEARL adapt within a trial."""

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from handiwork.algos.meta.gaussian_network import Samples
from handiwork.algos.meta.inputs import Held, Senses
from handiwork.algos.meta.latent_network import belief, transitions
from handiwork.algos.meta.recurrent_network import Memory
from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.policy.adaptive import Agent
from handiwork.policy.encoder import Float32s
from handiwork.policy.interface import MAX_OBSERVATION, as_numbers
from handiwork.policy.layers import Layers
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats
from handiwork.sim.suites import ACTION_SIZE, OBSERVATION_SIZE

_SHAPES = {"observation": (OBSERVATION_SIZE,), "action": (ACTION_SIZE,), "reward": ()}


class HoldingAgent(Agent):
    """It holds each action for a few steps, as in training. Only `feed` changes what it knows."""

    def __init__(self, network: Any, weights: Arrays, senses: Senses, seed: int) -> None:
        self._network, self._weights, self._senses = network, weights, senses
        self._rng = np.random.default_rng(seed)
        self._obs, self._action = np.zeros(OBSERVATION_SIZE), np.zeros(ACTION_SIZE, np.float32)
        self._rewards: list[float] = []  # since the action was chosen
        self._begin()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies share what never changes."""
        memo |= {id(part): part for part in (self._network, self._weights, self._senses)}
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
        played, paid = checked("action", action), float(checked("reward", reward))
        if not self._rewards:
            self._obs = before
            if not np.array_equal(played, self._action.clip(-1.0, 1.0)):
                self._action = played.astype(np.float32)
        self._rewards.append(paid)
        if ended or len(self._rewards) == self._senses.action_repeat:
            parts = self._obs, self._action, self._rewards, after, bool(ended)
            self._learn(Held._make(np.array([part]) for part in parts))
            self._rewards = []

    def _noise(self, log_std: Any) -> Float32s:
        return np.exp(log_std) * self._rng.standard_normal(ACTION_SIZE, np.float32)

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _decide(self, obs: Floats, explore: bool) -> Float32s: ...

    @abstractmethod
    def _learn(self, held: Held) -> None: ...


class RecurrentAgent(HoldingAgent):
    def _begin(self) -> None:
        self._memory = Memory(self._network, self._senses, 1)
        self._known: dict[bytes, Any] = {}  # what `act` worked out, which `feed` needs again

    def _decide(self, obs: Floats, explore: bool) -> Float32s:
        means: Float32s = self._step(obs)[0]
        return means + self._noise(self._weights["log_std"]) if explore else means

    def _learn(self, held: Held) -> None:
        self._memory.take(held, self._step(held.obs)[1])
        self._memory.end_episodes(held.ended)
        self._known = {}

    def _step(self, obs: Floats) -> Any:
        if (key := obs.tobytes()) not in self._known:
            inputs, hidden = self._memory.inputs(obs), self._memory.arrays["hidden"]
            self._known = {key: self._network.step(Layers(np, self._weights), inputs, hidden)}
        return self._known[key]


class GradientAgent(HoldingAgent):
    """It explores with the first weights, and acts one step from them, over all whole episodes."""

    def _begin(self) -> None:
        self._episodes: list[Held] = []
        self._going: list[Held] = []
        self._adapted: Arrays | None = self._weights

    def _decide(self, obs: Floats, explore: bool) -> Float32s:
        weights = self._weights if explore else self._adapted or self._adapt()
        means: Float32s = self._network.means(np, weights, self._senses.inputs(obs))
        return means + self._noise(weights["log_std"]) if explore else means

    def _learn(self, held: Held) -> None:
        self._going.append(
            held._replace(rewards=self._senses.paid(held.rewards).astype(np.float64))
        )
        if held.ended[0]:
            self._episodes.append(Held(*map(np.concatenate, zip(*self._going, strict=True))))
            self._going, self._adapted = [], None

    def _adapt(self) -> Arrays:
        network, weights = self._network, self._weights
        inputs = [self._senses.inputs(episode.obs) for episode in self._episodes]
        advantages = network.advantages(inputs, [episode.rewards for episode in self._episodes])
        played = np.concatenate(inputs), np.concatenate([e.actions for e in self._episodes])
        samples = Samples(*played, advantages, network.log_probs(np, weights, *played))
        adapted: Arrays = network.adapted(np, weights, samples)
        self._adapted = adapted
        return adapted


class LatentAgent(HoldingAgent):
    """It explores on one draw from its belief for each episode, and acts on the belief's mean."""

    def _begin(self) -> None:
        self._evidence = np.zeros((1, 2, self._network.latent), np.float32)
        self._context: list[Float32s] = []
        self._draw = self._rng.standard_normal(self._network.latent)

    def _decide(self, obs: Floats, explore: bool) -> Float32s:
        mean, std = belief(self._evidence)
        net, latents = Layers(np, self._weights), mean + explore * std * self._draw
        means, log_std = self._network.actor(net, self._senses.inputs(obs), latents)
        return np.tanh(means + self._noise(np.minimum(log_std, 2.0)) if explore else means)

    def _learn(self, held: Held) -> None:
        self._context.append(transitions(self._senses, held))
        if held.ended[0]:
            context, self._context = np.stack(self._context, axis=1), []
            self._evidence += self._network.evidence(Layers(np, self._weights), context)
            self._draw = self._rng.standard_normal(self._network.latent)


def checked(name: str, value: ArrayLike) -> Floats:
    array = as_numbers(value).copy()
    if array.shape != _SHAPES[name]:
        raise InputError(f"an agent takes one {name} of shape {_SHAPES[name]}, not {array.shape}")
    if not np.maximum.reduce(np.abs(array), None) <= MAX_OBSERVATION:
        raise InputError(f"the {name} holds NaN, or a value that is too large")
    return array
