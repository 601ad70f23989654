"""A buffer of the demonstrations' frames, which are rendered in rounds as they are needed.

Demonstrations keep poses and no images, so any number of views takes little memory. A round
follows from the seed and its number alone, so no checkpoint has to hold one.
"""

import numpy as np

from handiwork.algos.skills.config import SkillsConfig
from handiwork.algos.skills.vision.augmentation import Bytes
from handiwork.files import Arrays
from handiwork.sim.pool import Ints
from handiwork.sim.ur5.pool import UR5Pool

_CLIP_STEPS = 8  # in a row, which share the frames of their stacks
_CLIPS_AT_ONCE = 12  # few enough for the processor's cache
_ANY_VIEW = 2**31


class FrameBuffer:
    """It holds the latest rounds. The last demonstrations are held out of them."""

    def __init__(self, config: SkillsConfig, pool: UR5Pool, steps: Arrays, seed: int) -> None:
        self._config, self._pool, self._steps = config, pool, steps
        self._seed, self._rounds = seed, 0
        starts = np.append(np.flatnonzero(steps["age"] == 0), len(steps["age"]))
        self._split = int(starts[-1 - int(config.episodes * config.validation_share)])
        self._clips = -(-config.batch_size * config.round_batches // _CLIP_STEPS)  # of a round
        shape = config.kept_rounds * self._clips, _CLIP_STEPS + config.stack - 1
        self._frames = np.zeros((*shape, *config.preprocessor.shape), np.uint8)
        self._indices = np.zeros(shape, np.int64)

    def render_round(self, number: int) -> None:
        """After a resume, this also renders the earlier rounds that are still kept."""
        kept = self._config.kept_rounds
        for missing in range(max(self._rounds, number + 1 - kept), number + 1):
            rng = np.random.default_rng([self._seed, 2, missing])
            own = slice(missing % kept * self._clips, (missing % kept + 1) * self._clips)
            self._frames[own], self._indices[own] = self._render(0, self._split, self._clips, rng)
        self._rounds = number + 1

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Bytes, Ints]:
        """Stacks of frames, and the steps that they end on."""
        filled = min(self._rounds, self._config.kept_rounds) * self._clips
        return self._stacks(self._frames, self._indices[:filled], count, rng)

    def held_out(self, rng: np.random.Generator) -> tuple[Bytes, Ints] | None:
        count, end = self._config.batch_size, len(self._steps["age"])
        if self._split == end:
            return None
        return self._stacks(*self._render(self._split, end, -(-count // 2), rng), count, rng)

    def _stacks(
        self, frames: Bytes, indices: Ints, count: int, rng: np.random.Generator
    ) -> tuple[Bytes, Ints]:
        stack = self._config.stack
        clips = rng.integers(len(indices), size=(count, 1))
        newest = rng.integers(stack - 1, indices.shape[1], size=(count, 1))
        at = indices[clips, newest]
        back = np.minimum(np.arange(stack)[::-1], self._steps["age"][at])
        return frames[clips, newest - back], at[:, 0]

    def _render(
        self, first: int, end: int, clips: int, rng: np.random.Generator
    ) -> tuple[Bytes, Ints]:
        config, steps, length = self._config, self._steps, self._indices.shape[1]
        # A clip may run on into the next episode, so that every step is drawn as often.
        offsets = rng.integers(end - first, size=(clips, 1)) + np.arange(length)
        indices = first + offsets % (end - first)
        views = np.repeat(rng.integers(config.views or _ANY_VIEW, size=(clips, 1)), length, axis=1)
        camera, parts = config.preprocessor.camera(config.augmentation), []
        for start in range(0, clips, _CLIPS_AT_ONCE):
            at, view = (array[start : start + _CLIPS_AT_ONCE].ravel() for array in (indices, views))
            rows = {name: steps[name][at] for name in ("qpos", "scales", "seed")}
            images, arms = self._pool.draw(camera, rows, view), steps["arms"][at]
            parts.append(config.preprocessor(images, arms, config.augmentation, rng, length))
        return np.concatenate(parts).reshape(clips, length, *parts[0].shape[1:]), indices
