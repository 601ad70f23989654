"""A trained meta-learner, and its file."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

from handiwork.algos.meta.agents import GradientAgent, HoldingAgent, LatentAgent, RecurrentAgent
from handiwork.algos.meta.gaussian_network import GaussianNetwork
from handiwork.algos.meta.inputs import Senses
from handiwork.algos.meta.latent_network import LatentNetwork
from handiwork.algos.meta.recurrent_network import RecurrentNetwork
from handiwork.algos.meta.search import SearchingAgent
from handiwork.files import Arrays, with_tuples
from handiwork.policy.adaptive import Agent, MetaPolicy
from handiwork.policy.encoder import FEATURES, Encoder
from handiwork.policy.trained import TrainedPolicy, UnknownArchitectureError, check_shapes

_METHODS: dict[str, tuple[Any, type[HoldingAgent]]] = {
    "rl2": (RecurrentNetwork, RecurrentAgent),
    "maml": (GaussianNetwork, GradientAgent),
    "pearl": (LatentNetwork, LatentAgent),
}


@dataclass(frozen=True, eq=False, repr=False)
class TrainedMetaPolicy(MetaPolicy, TrainedPolicy):
    """``tasks`` are those that it was trained on. It acts on any other too."""

    kind: ClassVar[str] = "meta"
    deterministic = True

    method: str
    network: Any
    weights: Arrays
    senses: Senses
    tasks: tuple[str, ...] = ()
    adaptation_steps: int = 0
    search: bool = False
    card: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.method} policy, trained on {', '.join(self.tasks)}>"

    def begin_trial(self, seed: int = 0) -> Agent:
        make = partial(_METHODS[self.method][1], self.network, self.weights, self.senses)
        return SearchingAgent(make, self.senses, seed) if self.search else make(seed)

    def header(self) -> dict[str, Any]:
        return {
            "revision": 1,  # changed networks or clues need a new number beside this one
            "method": self.method,
            "tasks": self.tasks,
            "network": asdict(self.network),
            "features": self.senses.encoder.features,
            "reward": self.senses.reward,
            "action_repeat": self.senses.action_repeat,
            "adaptation_steps": self.adaptation_steps,
            "search": self.search,
            "card": self.card,
        }

    def arrays(self) -> Arrays:
        return self.weights | {"mean": self.senses.encoder.mean, "std": self.senses.encoder.std}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        method, features = header["method"], header["features"]
        if header["revision"] != 1 or method not in _METHODS or features not in FEATURES:
            raise UnknownArchitectureError
        network = _METHODS[method][0](**with_tuples(header["network"]))
        scales = dict.fromkeys(("mean", "std"), (network.senses - 1,))
        check_shapes(arrays, network.shapes() | scales)
        encoder = Encoder(features, arrays.pop("mean"), arrays.pop("std"), 1)
        senses = Senses(encoder, header["reward"], int(header["action_repeat"]))
        rest = tuple(header["tasks"]), int(header["adaptation_steps"])
        return cls(method, network, arrays, senses, *rest, header["search"], header["card"])
