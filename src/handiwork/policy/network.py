"""A trained feed-forward policy and its file. It runs on NumPy, so acting needs no JAX."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from handiwork.files import Arrays
from handiwork.policy.encoder import Encoder, Float32s, are_known
from handiwork.policy.interface import Carry
from handiwork.policy.layers import Shapes, mlp, relu
from handiwork.policy.trained import TrainedPolicy, UnknownArchitectureError, check_shapes
from handiwork.sim.actions import Actions, scale_actions
from handiwork.sim.pool import Floats, Ints

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"relu": relu, "tanh": np.tanh}

Layers = list[tuple[Float32s, Float32s]]  # kernel and bias


def forward(layers: Layers, x: Float32s, task_ids: Ints | None = None, heads: int = 1) -> Float32s:
    """A ReLU network's outputs. With several ``heads``, each row takes its own task's."""
    return own_heads(mlp(layers, x), task_ids, heads)


def own_heads(x: Float32s, task_ids: Ints | None, heads: int) -> Float32s:
    if heads == 1:
        return x
    return x.reshape(len(x), heads, x.shape[-1] // heads)[np.arange(len(x)), task_ids]


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPolicy(TrainedPolicy):
    kind: ClassVar[str] = "mlp"

    tasks: tuple[str, ...]
    encoder: Encoder
    layers: Layers
    log_std: Float32s  # (tasks, actions): of its exploration noise
    action_bounds: Float32s  # (2, actions): what outputs of -1 and 1 stand for
    squash: bool = False  # outputs pass through tanh; otherwise they are clipped
    hides_goal: bool = False
    taught: bool = False
    card: dict[str, Any] = field(default_factory=dict)  # a zoo policy's commands and scores
    activation: str = "relu"

    def __repr__(self) -> str:
        return f"<policy for {', '.join(self.tasks)}>"

    @property
    def observation_size(self) -> int:
        return self.encoder.observation_size

    @property
    def action_size(self) -> int:
        return self.log_std.shape[1]

    @property
    def hidden_sizes(self) -> tuple[int, ...]:
        return tuple(len(bias) for _, bias in self.layers[:-1])

    @property
    def heads(self) -> int:
        return len(self.layers[-1][1]) // self.action_size

    def outputs(self, inputs: Float32s) -> Float32s:
        """Those of all heads."""
        return np.asarray(mlp(self.layers, inputs, ACTIVATIONS[self.activation]))

    def mean(self, obs: Floats, task_ids: Ints) -> Float32s:
        """The mean of the action distribution, before squashing or clipping."""
        return own_heads(self.outputs(self.encoder(obs, task_ids)), task_ids, self.heads)

    def noisy(self, obs: Floats, task_ids: Ints, rng: np.random.Generator) -> Float32s:
        """A sample of the action distribution, before squashing or clipping."""
        means = self.mean(obs, task_ids)
        noise = rng.standard_normal(means.shape, np.float32)
        return (means + np.exp(self.log_std)[task_ids] * noise).astype(np.float32, copy=False)

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        # Row by row, since BLAS rounds a batch differently. An action, and so a score, then does
        # not depend on what is played beside it.
        means = own_heads(self.outputs(self.encoder(obs, task_ids)[:, None]), task_ids, self.heads)
        means = means.reshape(len(obs), self.action_size)
        if self._has_unit_bounds:  # as on Meta-World; scaling would be a tenth of a served call
            return carry, np.tanh(means) if self.squash else np.minimum(np.maximum(means, -1), 1)
        return carry, scale_actions(means, self.action_bounds, self.squash)

    @cached_property
    def _has_unit_bounds(self) -> bool:
        return bool((self.action_bounds.T == (-1, 1)).all())

    def sample(
        self, carry: Carry, obs: Floats, task_ids: Ints, rng: np.random.Generator
    ) -> tuple[Carry, Actions]:
        return carry, scale_actions(self.noisy(obs, task_ids, rng), self.action_bounds, self.squash)

    def trace_actions(self, obs: Any, one_hots: Any, images: None = None) -> Any:
        """`step`, for the ONNX export."""
        features = self.encoder.normalised(obs, np.float64).astype(np.float32)
        inputs = np.concatenate([features, one_hots], axis=1)
        means = mlp(self.layers, inputs, ACTIVATIONS[self.activation])
        if self.heads > 1:
            heads = np.reshape(means, (-1, self.heads, self.action_size))
            means = np.sum(heads * np.reshape(one_hots, (-1, self.heads, 1)), axis=1)
        return scale_actions(means, self.action_bounds, self.squash)

    def for_tasks(self, tasks: tuple[str, ...]) -> Self:
        """This policy with other tasks. One that it never learned starts as the mean of its own."""
        mix = np.array([[name == own for own in self.tasks] for name in tasks], np.float32)
        mix[~mix.any(axis=1)] = 1.0 / len(self.tasks)
        layers = list(self.layers)
        (kernel, bias), features = layers[0], len(self.encoder.mean)
        layers[0] = np.vstack([kernel[:features], mix @ kernel[features:]]), bias
        if self.heads > 1:
            kernel, bias = (
                (mix @ a.reshape(*a.shape[:-1], self.heads, -1)).reshape(*a.shape[:-1], -1)
                for a in layers[-1]
            )
            layers[-1] = kernel, bias
        encoder = replace(self.encoder, num_tasks=len(tasks))
        return replace(
            self, tasks=tasks, encoder=encoder, layers=layers, log_std=mix @ self.log_std
        )

    def arrays(self) -> Arrays:
        arrays: Arrays = {"mean": self.encoder.mean, "std": self.encoder.std}
        arrays |= {"log_std": self.log_std, "action_bounds": self.action_bounds}
        for index, (kernel, bias) in enumerate(self.layers):
            arrays |= {f"kernel_{index}": kernel, f"bias_{index}": bias}
        return arrays

    def header(self) -> dict[str, Any]:
        return {
            "tasks": self.tasks,
            "hides_goal": self.hides_goal,
            "architecture": {
                "network": "mlp",
                "activation": self.activation,
                "features": self.encoder.features,
            },
            "hidden_sizes": self.hidden_sizes,
            "heads": self.heads,
            "squash": self.squash,
            "taught": self.taught,
            "card": self.card,
        }

    @classmethod
    def from_stored(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        features, activation = map(header["architecture"].pop, ("features", "activation"))
        known = are_known(features) and activation in ACTIVATIONS
        if header["architecture"] != {"network": "mlp"} or not known:
            raise UnknownArchitectureError
        tasks = tuple(header["tasks"])
        inputs = np.size(arrays.get("mean", ()))
        actions = np.size(arrays.get("action_bounds", ())) // 2
        layers = cls.layer_shapes(header, inputs, header["heads"] * actions)
        shapes: Shapes = {"mean": (inputs,), "std": (inputs,)}
        shapes |= {"log_std": (len(tasks), actions), "action_bounds": (2, actions)}
        for index, (kernel, bias) in enumerate(layers):
            shapes |= {f"kernel_{index}": kernel, f"bias_{index}": bias}
        check_shapes(arrays, shapes)
        encoder = Encoder(features, arrays["mean"], arrays["std"], len(tasks))
        encoder.normalised(np.zeros(encoder.observation_size), np.float64)  # its pairs must fit
        return cls(
            tasks=tasks,
            encoder=encoder,
            layers=[(arrays[f"kernel_{i}"], arrays[f"bias_{i}"]) for i in range(len(layers))],
            log_std=arrays["log_std"],
            action_bounds=arrays["action_bounds"],
            squash=header["squash"],
            hides_goal=header["hides_goal"],
            taught=header["taught"],
            card=header["card"],
            activation=activation,
        )

    @classmethod
    def layer_shapes(cls, header: dict[str, Any], features: int, outputs: int) -> list[Any]:
        """Those of each kernel and bias."""
        sizes = [features + len(header["tasks"]), *header["hidden_sizes"], outputs]
        return [(shape, shape[1:]) for shape in pairwise(sizes)]

    @classmethod
    def of(cls, network: "NetworkPolicy") -> Self:
        """A subclass's policy with the same fields."""
        return cls(*(getattr(network, one.name) for one in fields(network)))
