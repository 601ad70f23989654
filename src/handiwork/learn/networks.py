"""Flax networks."""

import math
from itertools import pairwise
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from handiwork.learn.inputs import Singles


class Mlp(nn.Module):
    hidden_sizes: tuple[int, ...]
    outputs: int
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for index, size in enumerate(self.hidden_sizes):
            x = nn.Dense(size, name=f"layer_{index}")(x)
            if self.layer_norm:
                x = nn.LayerNorm(use_scale=False, use_bias=False)(x)
            x = nn.relu(x)
        return nn.Dense(self.outputs, name=f"layer_{len(self.hidden_sizes)}")(x)


def orthogonal_params(
    network: Mlp, inputs: int, last_gain: float, rng: np.random.Generator
) -> dict[str, Any]:
    """Initial parameters. Drawn in NumPy, since ``network.init`` would compile for seconds."""
    sizes = (inputs, *network.hidden_sizes, network.outputs)
    layers = {}
    for index, (rows, columns) in enumerate(pairwise(sizes)):
        q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))
        gain = last_gain if index == len(network.hidden_sizes) else math.sqrt(2.0)
        kernel = gain * (q if rows >= columns else q.T)
        layers[f"layer_{index}"] = {
            "kernel": np.ascontiguousarray(kernel, np.float32),
            "bias": np.zeros(columns, np.float32),
        }
    return {"params": layers}


def dense_layers(params: dict[str, Any]) -> list[tuple[Singles, Singles]]:
    """An `Mlp`'s kernels and biases in order, as NumPy arrays."""
    layers = [params["params"][f"layer_{index}"] for index in range(len(params["params"]))]
    return [(np.array(layer["kernel"]), np.array(layer["bias"])) for layer in layers]
