"""The multilayer perceptron in JAX, and its parameters, which are laid out as Flax's are."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handiwork.policy.layers import mlp
from handiwork.policy.network import Layers
from handiwork.sim.pool import Floats

Params = dict[str, Any]


@dataclass(frozen=True)
class Mlp:
    hidden_sizes: tuple[int, ...]
    outputs: int
    layer_norm: bool = False
    activation: Callable[[jax.Array], jax.Array] = jax.nn.relu

    def apply(self, params: Params, x: Any) -> jax.Array:
        def activation(x: jax.Array) -> jax.Array:
            return self.activation(_layer_norm(x) if self.layer_norm else x)

        return mlp(in_order(params), jnp.asarray(x), activation)


def _layer_norm(x: jax.Array) -> jax.Array:
    """With no learned scale or bias, and with Flax's formula for the variance."""
    squares, mean = jnp.square(x), x.mean(axis=-1)
    variance = jnp.maximum(0.0, squares.mean(axis=-1) - jnp.square(mean))
    return (x - mean[..., None]) * jax.lax.rsqrt(variance[..., None] + 1e-6)


def initial_params(
    network: Mlp, inputs: int, last_gain: float, scheme: str, rng: np.random.Generator
) -> Params:
    """Initial parameters. Drawn in NumPy, since JAX would compile for seconds."""
    *hidden, last = pairwise((inputs, *network.hidden_sizes, network.outputs))
    draw = _orthogonal if scheme == "orthogonal" else _uniform
    kernels = [math.sqrt(2.0) * draw(*shape, rng) for shape in hidden]
    kernels.append(last_gain * _orthogonal(*last, rng))
    return dense_params(
        [(np.ascontiguousarray(k, np.float32), np.zeros(k.shape[1], np.float32)) for k in kernels]
    )


def initial_mixture(shapes: list[Any], scheme: str, rng: np.random.Generator) -> Params:
    """For `mixture_shapes`. Each task starts with its own weights for the experts."""
    *experts, (gate, _), (last, _) = shapes
    draw = _orthogonal if scheme == "orthogonal" else _uniform
    kernels: list[Any] = [
        [math.sqrt(2.0) * draw(rows, columns, rng) for _ in range(count)]
        for (count, rows, columns), _ in experts
    ]
    kernels += [rng.uniform(-1.0, 1.0, gate), 0.01 * _orthogonal(last[0], last[1], rng)]
    biases = (np.zeros(bias, np.float32) for _, bias in shapes)
    return dense_params(
        [(np.array(k, np.float32), b) for k, b in zip(kernels, biases, strict=True)]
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


def dense_layers(params: Params) -> Layers:
    """An `Mlp`'s kernels and biases in order, as NumPy arrays."""
    return [(np.array(kernel), np.array(bias)) for kernel, bias in in_order(params)]


def in_order(params: Params) -> Layers:
    layers = (params["params"][f"layer_{index}"] for index in range(len(params["params"])))
    return [(layer["kernel"], layer["bias"]) for layer in layers]


def dense_params(layers: Layers) -> Params:
    """The inverse of `dense_layers`."""
    return {"params": {f"layer_{i}": {"kernel": k, "bias": b} for i, (k, b) in enumerate(layers)}}
