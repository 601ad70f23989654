"""A policy whose network is a mixture of orthogonal experts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from handiwork.errors import InputError
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import mixture_shapes, orthogonal_mixture
from handiwork.policy.network import NetworkPolicy


@dataclass(frozen=True, eq=False, repr=False)
class MixturePolicy(NetworkPolicy):
    """Its ``layers`` are those of `orthogonal_mixture`."""

    kind: ClassVar[str] = "mixture"

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return tuple(bias.shape[-1] for _, bias in self.layers[:-2])

    def outputs(self, inputs: Float32s) -> Float32s:
        return np.asarray(orthogonal_mixture(self.layers, inputs))

    def trace_actions(self, obs: Any, one_hots: Any, images: None = None) -> Any:
        raise InputError("a mixture of experts cannot be exported as ONNX; mlp and camera can")

    def header(self) -> dict[str, Any]:
        return super().header() | {"experts": len(self.layers[0][0])}

    @classmethod
    def layer_shapes(cls, header: dict[str, Any], features: int, outputs: int) -> list[Any]:
        return mixture_shapes(
            features, len(header["tasks"]), header["experts"], header["hidden_sizes"], outputs
        )
