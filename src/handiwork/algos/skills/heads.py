"""The master's actor and critic."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from handiwork.policy.layers import Layers, Shapes, shapes_of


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
        return self._tower(net, "actor", inputs, self.num_skills)

    def values(self, net: Layers, inputs: Any) -> Any:
        return self._tower(net, "critic", inputs, 1)[:, 0]

    def _tower(self, net: Layers, name: str, inputs: Any, outputs: int) -> Any:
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
