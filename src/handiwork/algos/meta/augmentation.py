"""Data augmentation for meta-training: each trial sees the table shifted, and perhaps mirrored.

A task has 50 training goals, and each comes with its own start for the object. Without a shift, a
network learns to look the goal up from that start, and never learns to find it.
"""

import numpy as np

from handiwork.algos.meta.config import MetaConfig
from handiwork.files import Arrays
from handiwork.learn.collector import Mask
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Floats

# Where the hand's and the two objects' x and y are in an observation, now and a step earlier.
_PLACES = np.array([0, 4, 11, 18, 22, 29])[:, None] + np.arange(2)


class Augmentation:
    """``arrays`` has a row for each environment, and is empty if nothing is augmented."""

    def __init__(self, config: MetaConfig, count: int) -> None:
        self._shift, self._mirror_chance = config.random_shift, config.mirror_chance
        self.arrays: Arrays = {}
        if self._shift or self._mirror_chance:
            self.arrays = {"shifts": np.zeros((count, 2)), "signs": np.ones((count, 2))}

    def draw(self, fresh: Mask, group: int, obs: Floats, rng: np.random.Generator) -> None:
        """For the ``fresh`` environments, which start at ``obs``. Each ``group`` is one trial."""
        if self.arrays:
            size = len(fresh) // group, 2
            shifts = rng.uniform(-self._shift, self._shift, size).repeat(group, axis=0)
            mirrored = (rng.random(size) < self._mirror_chance).repeat(group, axis=0)
            shifts[:, 1] += mirrored[:, 1] * 2 * obs[:, _PLACES[1, 1]]  # about the object's start
            self.arrays["shifts"][fresh] = shifts[fresh]
            self.arrays["signs"][fresh] = np.where(mirrored, -1.0, 1.0)[fresh]

    def seen(self, obs: Floats) -> Floats:
        if not self.arrays:
            return obs
        obs, places = obs.copy(), obs[:, _PLACES]
        moved = places * self.arrays["signs"][:, None] + self.arrays["shifts"][:, None]
        obs[:, _PLACES] = moved * places.any(axis=2, keepdims=True)  # an absent object stays zero
        return obs

    def played(self, actions: Float32s) -> Float32s:
        """The actions that the simulator gets."""
        if not self.arrays:
            return actions
        return np.hstack([actions[:, :2] * self.arrays["signs"], actions[:, 2:]], dtype=np.float32)
