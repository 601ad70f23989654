"""A trained meta-learner, and its file."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

from handiwork.algos.meta.agents import GradientAgent, LatentAgent, RecurrentAgent, RepeatingAgent
from handiwork.algos.meta.inputs import Preprocessor
from handiwork.algos.meta.networks import GaussianNetwork, LatentNetwork, RecurrentNetwork
from handiwork.algos.meta.search import SearchingAgent
from handiwork.files import Arrays, with_tuples
from handiwork.policy.adaptive import Agent, MetaPolicy
from handiwork.policy.encoder import FEATURES, Encoder
from handiwork.policy.trained import TrainedPolicy, UnknownArchitectureError, check_shapes

_METHODS: dict[str, tuple[Any, type[RepeatingAgent]]] = {
    "rl2": (RecurrentNetwork, RecurrentAgent),
    "maml": (GaussianNetwork, GradientAgent),
    "pearl": (LatentNetwork, LatentAgent),
}
# Each key of a file's "network", and the field that it is read into.
_SHARED_KEYS = {"senses": "num_features", "widths": "widths"}
_NETWORK_KEYS = {
    "rl2": _SHARED_KEYS | {"cells": "cells", "memory": "memory"},
    "maml": _SHARED_KEYS
    | {
        "inner_rate": "inner_rate",
        "gamma": "gamma",
        "baseline": "baseline",
        "learns_rates": "learns_rates",
        "step_episodes": "step_episodes",
    },
    "pearl": _SHARED_KEYS
    | {"context_widths": "context_widths", "latent": "latent_size", "trends": "trends"},
}


@dataclass(frozen=True, eq=False, repr=False)
class TrainedMetaPolicy(MetaPolicy, TrainedPolicy):
    """``tasks`` are those that it was trained on. It acts on any other too."""

    kind: ClassVar[str] = "meta"
    deterministic = True

    method: str
    network: Any
    weights: Arrays
    preprocessor: Preprocessor
    tasks: tuple[str, ...] = ()
    adaptation_steps: int = 0
    search: bool = False
    card: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.method} policy, trained on {', '.join(self.tasks)}>"

    def begin_trial(self, seed: int = 0) -> Agent:
        make = partial(_METHODS[self.method][1], self.network, self.weights, self.preprocessor)
        return SearchingAgent(make, self.preprocessor, seed) if self.search else make(seed)

    def header(self) -> dict[str, Any]:
        keys = _NETWORK_KEYS[self.method].items()
        return {
            "revision": 1,  # changed networks or inputs need a new number beside this one
            "method": self.method,
            "tasks": self.tasks,
            "network": {key: getattr(self.network, name) for key, name in keys},
            "features": self.preprocessor.encoder.features,
            "reward": self.preprocessor.reward,
            "action_repeat": self.preprocessor.action_repeat,
            "adaptation_steps": self.adaptation_steps,
            "search": self.search,
            "card": self.card,
        }

    def arrays(self) -> Arrays:
        encoder = self.preprocessor.encoder
        return self.weights | {"mean": encoder.mean, "std": encoder.std}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        method, features = header["method"], header["features"]
        if header["revision"] != 1 or method not in _METHODS or features not in FEATURES:
            raise UnknownArchitectureError
        stored, keys = with_tuples(header["network"]), _NETWORK_KEYS[method].items()
        network = _METHODS[method][0](**{name: stored[key] for key, name in keys})
        scales = dict.fromkeys(("mean", "std"), (network.num_features - 1,))
        check_shapes(arrays, network.shapes() | scales)
        encoder = Encoder(features, arrays.pop("mean"), arrays.pop("std"), 1)
        preprocessor = Preprocessor(encoder, header["reward"], int(header["action_repeat"]))
        rest = tuple(header["tasks"]), int(header["adaptation_steps"])
        return cls(method, network, arrays, preprocessor, *rest, header["search"], header["card"])
