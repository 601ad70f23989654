"""A trained feed-forward policy and its file. It runs on NumPy, so acting needs no JAX."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from handiwork.errors import InputError
from handiwork.files import Arrays, load_arrays, save_arrays
from handiwork.learn.inputs import FEATURE_SIZE, FEATURES, Encoder, Singles
from handiwork.policy.interface import Carry, Policy
from handiwork.sim.pool import Actions, Floats, Ints
from handiwork.sim.suites import ACTION_SIZE

FORMAT_VERSION = 1
_ARCHITECTURE = {"network": "mlp", "activation": "relu", "features": FEATURES}


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPolicy(Policy):
    tasks: tuple[str, ...]
    encoder: Encoder
    layers: list[tuple[Singles, Singles]]  # kernel and bias
    log_std: Singles  # (tasks, 4): the noise that it explored with
    hides_goal: bool = False

    def __repr__(self) -> str:
        return f"<policy for {', '.join(self.tasks)}>"

    def mean(self, obs: Floats, task_ids: Ints) -> Singles:
        """The centre of the action distribution, unclipped."""
        x = self.encoder(obs, task_ids)
        for kernel, bias in self.layers[:-1]:
            x = np.maximum(x @ kernel + bias, 0.0)
        kernel, bias = self.layers[-1]
        return x @ kernel + bias

    def step(self, carry: Carry, obs: Floats, task_ids: Ints) -> tuple[Carry, Actions]:
        return carry, np.clip(self.mean(obs, task_ids), -1.0, 1.0)

    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self._arrays().values())

    def _arrays(self) -> Arrays:
        arrays: Arrays = {
            "mean": self.encoder.mean,
            "std": self.encoder.std,
            "log_std": self.log_std,
        }
        for index, (kernel, bias) in enumerate(self.layers):
            arrays |= {f"kernel_{index}": kernel, f"bias_{index}": bias}
        return arrays

    def save(self, path: Path) -> None:
        header = {
            "tasks": self.tasks,
            "hides_goal": self.hides_goal,
            "architecture": _ARCHITECTURE,
            "hidden_sizes": [len(bias) for _, bias in self.layers[:-1]],
        }
        save_arrays(path, "policy", FORMAT_VERSION, header, self._arrays())

    @classmethod
    def load(cls, path: Path) -> Self:
        header, arrays = load_arrays(path, "policy", FORMAT_VERSION)
        if header["architecture"] != _ARCHITECTURE:
            raise InputError(f"{path} has an unknown architecture; upgrade handiwork")
        tasks = tuple(header["tasks"])
        sizes = [FEATURE_SIZE + len(tasks), *header["hidden_sizes"], ACTION_SIZE]
        shapes = {
            "mean": (FEATURE_SIZE,),
            "std": (FEATURE_SIZE,),
            "log_std": (len(tasks), ACTION_SIZE),
        }
        for index in range(len(sizes) - 1):
            shapes[f"kernel_{index}"] = (sizes[index], sizes[index + 1])
            shapes[f"bias_{index}"] = (sizes[index + 1],)
        if shapes != {name: array.shape for name, array in arrays.items()}:
            raise InputError(f"{path} is damaged: its weights do not fit its architecture")
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise InputError(f"{path} is damaged: its weights hold NaN or infinity")
        layers = [(arrays[f"kernel_{i}"], arrays[f"bias_{i}"]) for i in range(len(sizes) - 1)]
        encoder = Encoder(arrays["mean"], arrays["std"], len(tasks))
        return cls(tasks, encoder, layers, arrays["log_std"], header["hides_goal"])
