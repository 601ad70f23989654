"""A ring buffer of frames and their true observations. A checkpoint keeps poses, not pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handiwork.files import Arrays, Tree
from handiwork.learn.ring_buffer import RingBuffer
from handiwork.policy.encoder import Float32s
from handiwork.sim.pool import Floats, Ints
from handiwork.sim.suites import OBSERVATION_SIZE

Render = Callable[[Ints, Float32s], NDArray[np.uint8]]  # from task indices and poses
_RENDERED_AT_ONCE = 1024


class FrameBuffer(RingBuffer):
    def __init__(
        self, capacity: int, pose_size: int, frame_shape: tuple[int, ...], render: Render
    ) -> None:
        self._render = render
        self._frames = np.zeros((capacity, *frame_shape), np.uint8)
        arrays: Arrays = {
            "task_ids": np.zeros(capacity, np.int64),
            "poses": np.zeros((capacity, pose_size), np.float32),
            "obs": np.zeros((capacity, OBSERVATION_SIZE), np.float32),
        }
        super().__init__(capacity, arrays)

    def add(self, frames: NDArray[np.uint8], task_ids: Ints, poses: Float32s, obs: Floats) -> None:
        slots, kept = self._claim(len(obs)), self._arrays
        self._frames[slots], kept["task_ids"][slots], kept["obs"][slots] = frames, task_ids, obs
        kept["poses"][slots] = poses

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Any, Ints, Float32s]:
        """Frames, task indices and observations."""
        slots = rng.integers(len(self), size=count)
        return self._frames[slots], self._arrays["task_ids"][slots], self._arrays["obs"][slots]

    def restore(self, state: Tree) -> None:
        super().restore(state)
        for first in range(0, len(self), _RENDERED_AT_ONCE):
            part = slice(first, min(first + _RENDERED_AT_ONCE, len(self)))
            self._frames[part] = self._render(state["task_ids"][part], state["poses"][part])
