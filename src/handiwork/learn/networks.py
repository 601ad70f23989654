"""Flax networks."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Floats

Params = dict[str, Any]


class Mlp(nn.Module):
    hidden_sizes: tuple[int, ...]
    outputs: int
    layer_norm: bool = False
    activation: Callable[[jax.Array], jax.Array] = nn.relu

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for index, size in enumerate(self.hidden_sizes):
            x = nn.Dense(size, name=f"layer_{index}")(x)
            if self.layer_norm:
                x = nn.LayerNorm(use_scale=False, use_bias=False)(x)
            x = self.activation(x)
        return nn.Dense(self.outputs, name=f"layer_{len(self.hidden_sizes)}")(x)


def initial_params(
    network: Mlp, inputs: int, last_gain: float, scheme: str, rng: np.random.Generator
) -> Params:
    """Initial parameters. Drawn in NumPy, since ``network.init`` would compile for seconds."""
    *hidden, last = pairwise((inputs, *network.hidden_sizes, network.outputs))
    draw = _orthogonal if scheme == "orthogonal" else _uniform
    kernels = [math.sqrt(2.0) * draw(*shape, rng) for shape in hidden]
    kernels.append(last_gain * _orthogonal(*last, rng))
    return dense_params(
        [(np.ascontiguousarray(k, np.float32), np.zeros(k.shape[1], np.float32)) for k in kernels]
    )


def _orthogonal(rows: int, columns: int, rng: np.random.Generator) -> Floats:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))
    return q if rows >= columns else q.T


def _uniform(rows: int, columns: int, rng: np.random.Generator) -> Floats:
    return math.sqrt(3.0 / rows) * rng.uniform(-1.0, 1.0, (rows, columns))


def zeroed(init: Callable[[Any], Any], params: Any) -> Any:
    """An optimiser's initial state of zeros, made without compiling ``init``."""
    return jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), jax.eval_shape(init, params))


def dense_layers(params: Params) -> list[tuple[Float32s, Float32s]]:
    """An `Mlp`'s kernels and biases in order, as NumPy arrays."""
    layers = [params["params"][f"layer_{index}"] for index in range(len(params["params"]))]
    return [(np.array(layer["kernel"]), np.array(layer["bias"])) for layer in layers]


def dense_params(layers: list[tuple[Float32s, Float32s]]) -> Params:
    """The inverse of `dense_layers`."""
    return {"params": {f"layer_{i}": {"kernel": k, "bias": b} for i, (k, b) in enumerate(layers)}}
