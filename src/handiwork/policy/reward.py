"""A reward that inverse RL learned, and its file. Calling it needs no JAX."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from handiwork.errors import InputError
from handiwork.files import Arrays, load_arrays, save_arrays, user_path
from handiwork.policy.encoder import FEATURES, Encoder, Float32s
from handiwork.policy.interface import as_numbers
from handiwork.policy.network import Layers, NetworkPolicy, forward
from handiwork.settings import Location
from handiwork.sim.actions import as_actions, unit_actions

REWARD_FILE = "reward.safetensors"


@dataclass(frozen=True, eq=False, repr=False)
class LearnedReward:
    """Minus the lowest output of some networks. Only differences between its values mean much."""

    tasks: tuple[str, ...]
    encoder: Encoder
    networks: list[Layers]
    action_bounds: Float32s
    clip: float | None
    expert_mean: float = 0.0  # of its values on the demonstrations
    std: float = 1.0  # of its values on those and on the policy's own steps
    bounded: bool = False

    def __repr__(self) -> str:
        return f"<learned reward for {', '.join(self.tasks)}>"

    def __call__(
        self, obs: ArrayLike, actions: ArrayLike, task: str | Sequence[str] | None = None
    ) -> Float32s:
        """The reward of one step or of a batch, given as to ``policy.act`` and ``pool.step``."""
        array = as_numbers(obs)
        batch, task_ids = self._checker.checked(array, task)
        shape = (*array.shape[:-1], self.action_bounds.shape[1])
        rule = f"actions must be finite numbers of shape {shape}, to go with the observations"
        if (given := as_actions(actions, rule)).shape != shape or not np.isfinite(given).all():
            raise InputError(rule)
        unit = unit_actions(given.reshape(-1, shape[-1]), self.action_bounds)
        pairs = np.hstack([self.encoder(batch, task_ids), unit])
        costs = np.min([forward(layers, pairs)[:, 0] for layers in self.networks], axis=0)
        limit = self.clip or np.inf
        rewards = (-costs.clip(-limit, limit)).reshape(shape[:-1])[()]
        if not self.bounded:
            return rewards
        return np.exp(np.minimum((rewards - self.expert_mean) / self.std, 0.0))

    def normalised(self) -> "LearnedReward":
        """From 0 to 1, which the expert's mean earns.

        So ending an episode gains nothing, and neither does what the networks overrate.
        """
        return replace(self, bounded=True)

    @cached_property
    def _checker(self) -> NetworkPolicy:
        """A policy with no layers, which takes the same observations and tasks."""
        return NetworkPolicy(self.tasks, self.encoder, [], np.zeros(0, "f4"), self.action_bounds)

    def save(self, path: str | Path) -> None:
        encoder = self.encoder
        arrays: Arrays = {"mean": encoder.mean, "std": encoder.std}
        arrays["action_bounds"] = self.action_bounds
        for member, layers in enumerate(self.networks):
            for index, (kernel, bias) in enumerate(layers):
                arrays |= {f"{member}/kernel_{index}": kernel, f"{member}/bias_{index}": bias}
        header = {"tasks": self.tasks, "features": encoder.features, "clip": self.clip}
        header |= {"expert_mean": self.expert_mean, "std": self.std}
        sizes = {"networks": len(self.networks), "layers": len(self.networks[0])}
        path = Location().check("a reward's file", path)
        save_arrays(path, "reward", header | sizes, arrays)


def reward_path(source: str | os.PathLike[str]) -> Path:
    path = user_path(Location().check("the reward", source))
    return path / REWARD_FILE if os.path.isdir(path) else path  # noqa: PTH112 (a long name)


def load_reward(source: str | os.PathLike[str]) -> LearnedReward:
    """Load the reward that a ``hype`` or ``hyper`` run learned, from its folder or its file."""
    if not os.path.isfile(path := reward_path(source)):  # noqa: PTH113
        raise InputError(f"there is no reward at {path}; give the folder of a hype or hyper run")
    header, arrays = load_arrays(path, "reward")
    if header["features"] not in FEATURES:
        raise InputError(f"{path} has unknown features; upgrade handiwork")
    tasks = tuple(header["tasks"])
    networks = [
        [(arrays[f"{n}/kernel_{i}"], arrays[f"{n}/bias_{i}"]) for i in range(header["layers"])]
        for n in range(header["networks"])
    ]
    encoder = Encoder(header["features"], arrays["mean"], arrays["std"], len(tasks))
    scale = header["clip"], header["expert_mean"], header["std"]
    return LearnedReward(tasks, encoder, networks, arrays["action_bounds"], *scale)
