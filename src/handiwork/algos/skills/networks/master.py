"""The master: the high-level policy that chooses skills, with its critic."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from handiwork.algos.skills.vision.preprocessing import ARM_FEATURES, Preprocessor
from handiwork.files import Arrays
from handiwork.policy.encoder import Float32s
from handiwork.policy.layers import Layers, Shapes, shapes_of
from handiwork.policy.trained import check_shapes
from handiwork.sim.pool import Floats

_STATE_CLIP = 10.0  # standard deviations


@dataclass(frozen=True)
class MasterNetwork:
    """An input is flat: feature maps, then other values. Two tanh networks take it."""

    maps: tuple[int, int]  # their side and their channels; a vector has a side of 1
    others: int
    num_skills: int
    widths: tuple[int, ...]
    kernel: int | None = None  # of convolutions; with none, the maps are averaged first

    @property
    def size(self) -> int:
        return self.maps[0] ** 2 * self.maps[1] + self.others

    def shapes(self) -> Shapes:
        inputs = np.zeros((1, self.size), np.float32)
        return shapes_of(lambda net: (self.logits(net, inputs), self.values(net, inputs)))

    def logits(self, net: Layers, inputs: Any) -> Any:
        return self._branch(net, "actor", inputs, self.num_skills)

    def values(self, net: Layers, inputs: Any) -> Any:
        return self._branch(net, "critic", inputs, 1)[:, 0]

    def _branch(self, net: Layers, name: str, inputs: Any, outputs: int) -> Any:
        (side, channels), edge = self.maps, self.size - self.others
        x, others = inputs[:, :edge].reshape(-1, side, side, channels), inputs[:, edge:]
        if self.kernel is None:
            x = x.mean(axis=(1, 2), keepdims=True)
        kernel = min(self.kernel or 1, x.shape[1])
        # Adam moves every weight alike, so many inputs would drown out the other values.
        x = x * min(1.0, math.sqrt(64 / (channels * kernel**2)))
        for index, width in enumerate(self.widths):
            x = net.conv(f"{name}/layer{index}", x, width, kernel)
            if self.others and not index:
                x = x + net.dense(f"{name}/others", others, width)[:, None, None]
            x = net.xp.tanh(x)
        return net.dense(f"{name}/out", x.mean(axis=(1, 2)), outputs)


@dataclass(frozen=True)
class MasterInputs:
    """What a master observes."""

    preprocessor: Preprocessor | None  # with None, it sees the state
    memory: int  # how many of its last choices
    recency: bool  # whether each skill has run, and how many have since
    timestep: bool

    def others(self, num_skills: int) -> int:
        per_skill = self.memory + 2 * self.recency
        return ARM_FEATURES * bool(self.preprocessor) + per_skill * num_skills + self.timestep


@dataclass(frozen=True, eq=False)
class Master:
    observes: MasterInputs
    network: MasterNetwork
    weights: Arrays
    moments: Floats  # the mean and std of each state value, (2, size); empty for vision

    def normalised(self, inputs: Float32s) -> Float32s:
        (mean, std), inputs = self.moments, inputs.copy()
        state = inputs[:, : len(mean)]
        state[:] = np.clip((state - mean) / std, -_STATE_CLIP, _STATE_CLIP)
        return inputs

    def log_probs(self, inputs: Float32s) -> Float32s:
        logits = self.network.logits(Layers(np, self.weights), self.normalised(inputs))
        return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)

    def header(self) -> dict[str, Any]:
        given, network, frames = self.observes, self.network, self.observes.preprocessor
        return {
            "senses": {
                "lens": frames and {"kind": frames.kind, "input_type": frames.input_type},
                "memory": given.memory,
                "recency": given.recency,
                "timestep": given.timestep,
            },
            "network": {
                "maps": network.maps,
                "others": network.others,
                "num_skills": network.num_skills,
                "widths": network.widths,
                "kernel": network.kernel,
            },
        }

    def arrays(self) -> Arrays:
        return self.weights | {"moments": self.moments}

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        given, sizes, frames = header["senses"], header["network"], header["senses"]["lens"]
        preprocessor = frames and Preprocessor(frames["kind"], frames["input_type"])
        observes = MasterInputs(preprocessor, given["memory"], given["recency"], given["timestep"])
        maps, widths = tuple(sizes["maps"]), tuple(sizes["widths"])
        network = MasterNetwork(maps, sizes["others"], sizes["num_skills"], widths, sizes["kernel"])
        check_shapes(arrays, network.shapes() | {"moments": (2, 0 if frames else math.prod(maps))})
        moments = arrays.pop("moments")
        return cls(observes, network, arrays, moments)
