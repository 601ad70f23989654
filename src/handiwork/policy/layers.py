"""The layers of every network, written once for NumPy, JAX and the ONNX export.

``xp`` is the array library: NumPy or ``jax.numpy``.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from handiwork.files import Arrays

Shapes = dict[str, tuple[int, ...]]

_ZERO = np.float32(0)  # ONNX does not mix types


def dense(x: Any, kernel: Any, bias: Any) -> Any:
    return x @ kernel + bias


def relu(x: Any, xp: Any = np) -> Any:
    return xp.maximum(x, _ZERO)


def mlp(layers: Sequence[tuple[Any, Any]], x: Any, activation: Callable[[Any], Any] = relu) -> Any:
    """A multilayer perceptron, given each layer's kernel and bias. The last layer is linear."""
    for layer in layers[:-1]:
        x = activation(dense(x, *layer))
    return dense(x, *layers[-1])


def orthogonal_mixture(layers: Sequence[tuple[Any, Any]], x: Any, xp: Any = np) -> Any:
    """A mixture of orthogonal experts, MOORE (Hendawy et al., arXiv 2311.11385).

    ``x`` is (..., rows, inputs), and ends with a task's one-hot. The experts' layers come first,
    with the expert as their first axis. Then one layer gives their weights from the one-hot, and
    the last gives the outputs.
    """
    *experts, gate, last = layers
    tasks = len(gate[0])
    features = mlp(experts, x[..., None, :, :-tasks], lambda h: relu(h, xp))
    weights, basis = dense(x[..., -tasks:], *gate), list[Any]()
    for vector in xp.moveaxis(features, -3, 0):  # Gram-Schmidt
        vector = vector - sum((vector * unit).sum(-1, keepdims=True) * unit for unit in basis)
        basis.append(vector / xp.sqrt((vector**2).sum(-1, keepdims=True) + 1e-8))
    return dense(xp.tanh(sum(weights[..., k, None] * unit for k, unit in enumerate(basis))), *last)


def mixture_shapes(
    features: int, tasks: int, experts: int, widths: Sequence[int], outputs: int
) -> list[Any]:
    """Those of each kernel and bias of an `orthogonal_mixture`."""
    own = [((experts, a, b), (experts, 1, b)) for a, b in pairwise((features, *widths))]
    return [*own, ((tasks, experts), (experts,)), ((widths[-1], outputs), (outputs,))]


class Layers:
    """Layers over named weights. Given ``moments``, batch norm uses and records the batch's."""

    def __init__(self, xp: Any, weights: Mapping[str, Any], moments: dict[str, Any] | None = None):
        self.xp, self._weights, self._moments = xp, weights, moments

    def weight(self, name: str, shape: tuple[int, ...]) -> Any:
        return self._weights[name]

    def dense(self, name: str, x: Any, width: int) -> Any:
        kernel = self.weight(f"{name}/kernel", (x.shape[-1], width))
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        outputs = dense(rows, kernel, self.weight(f"{name}/bias", (width,)))
        return outputs.reshape(*x.shape[:-1], width)

    def perceptron(self, name: str, x: Any, widths: tuple[int, ...]) -> Any:
        for index, width in enumerate(widths):
            x = self.relu(self.dense(f"{name}/layer{index}", x, width))
        return x

    def conv(self, name: str, x: Any, width: int, side: int, stride: int = 1) -> Any:
        """A convolution as one matrix product, which a CPU does far faster than XLA's own."""
        return self.dense(name, self.xp.concatenate(self._shifted(x, side, stride), axis=3), width)

    def max_pool(self, x: Any) -> Any:
        """3 by 3 with a stride of 2, for values that are not negative."""
        return reduce(self.xp.maximum, self._shifted(x, 3, 2))

    def norm(self, name: str, x: Any) -> Any:
        mean, variance, scale, bias = (
            self.weight(f"{name}/{part}", x.shape[-1:])
            for part in ("mean", "variance", "scale", "bias")
        )
        if self._moments is not None:
            mean, variance = x.mean(axis=(0, 1, 2)), x.var(axis=(0, 1, 2))
            self._moments |= {f"{name}/mean": mean, f"{name}/variance": variance}
        return (x - mean) * (scale / self.xp.sqrt(variance + 1e-5)) + bias

    def film(self, name: str, x: Any, one_hots: Any) -> Any:
        """Feature-wise linear modulation (Perez et al., arXiv 1709.07871)."""
        sizes, shape = (one_hots.shape[1], x.shape[-1]), (len(x), *[1] * (x.ndim - 2), x.shape[-1])
        gamma, beta = (one_hots @ self.weight(f"{name}/{p}", sizes) for p in ("gamma", "beta"))
        return (1 + gamma.reshape(shape)) * x + beta.reshape(shape)

    def relu(self, x: Any) -> Any:
        return relu(x, self.xp)

    def _shifted(self, x: Any, side: int, stride: int) -> list[Any]:
        (height, width), around = x.shape[1:3], (side // 2, (side - 1) // 2)
        padded = self.xp.pad(x, ((0, 0), around, around, (0, 0))) if side > 1 else x
        return [
            padded[:, row : row + height : stride, column : column + width : stride]
            for row in range(side)
            for column in range(side)
        ]


def shapes_of(forward: Callable[[Layers], object]) -> Shapes:
    """The shapes of the weights that a network asks for when it runs."""
    shapes: Shapes = {}

    class Recording(Layers):
        def weight(self, name: str, shape: tuple[int, ...]) -> Any:
            return np.zeros(shapes.setdefault(name, shape), np.float32)

    forward(Recording(np, {}))
    return shapes


def initial_weights(shapes: Shapes, rng: np.random.Generator, gain: float) -> Arrays:
    """Layers named ``out`` start at zero."""

    def drawn(name: str, shape: tuple[int, ...]) -> Any:
        if name.endswith("kernel") and not name.endswith("out/kernel"):
            return gain * math.sqrt(3.0 / max(shape[0], 1)) * rng.uniform(-1.0, 1.0, shape)
        return np.full(shape, float(name.endswith(("scale", "variance"))))

    return {name: drawn(name, shape).astype(np.float32) for name, shape in shapes.items()}
