"""A policy over discrete actions: our ReLU network, whose outputs are logits."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from handiwork.errors import InputError
from handiwork.files import Arrays
from handiwork.policy.encoder import Float32s
from handiwork.policy.interface import Carry
from handiwork.policy.network import NetworkPolicy, forward
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Floats, Ints

_CONTINUOUS = ("log_std", "action_bounds")  # its base has these arrays, and its file does not


@dataclass(frozen=True, eq=False, repr=False)
class CategoricalPolicy(NetworkPolicy):
    kind: ClassVar[str] = "categorical"

    @property
    def choices(self) -> int:
        return len(self.layers[-1][1])

    @property
    def action_size(self) -> int:
        return 1

    @property
    def heads(self) -> int:
        return 1

    def noisy(self, obs: Floats, task_ids: Ints, rng: np.random.Generator) -> Float32s:
        """A sample of the softmax, by the Gumbel-max trick."""
        logits = self.mean(obs, task_ids)
        return _largest(logits + rng.gumbel(size=logits.shape))

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        return carry, _largest(forward(self.layers, self.encoder(obs, task_ids)[:, None])[:, 0])

    def sample(
        self, carry: Carry, obs: Floats, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        return carry, self.noisy(obs, task_ids, rng)

    def trace_actions(self, obs: Any, one_hots: Any, images: None = None) -> Any:
        raise InputError("export takes policies with continuous actions, and these are discrete")

    def arrays(self) -> Arrays:
        return {name: a for name, a in super().arrays().items() if name not in _CONTINUOUS}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        choices = len(arrays[f"bias_{len(header['hidden_sizes'])}"])
        unused = (np.zeros((rows, choices), np.float32) for rows in (len(header["tasks"]), 2))
        return super().from_stored(header, arrays | dict(zip(_CONTINUOUS, unused, strict=True)))


def _largest(scores: Any) -> Actions:
    return scores.argmax(axis=-1)[:, None].astype(np.float32)
