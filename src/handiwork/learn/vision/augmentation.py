"""Data augmentation for frames: noise at every scale, colour jitter and random shifts."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from handiwork.policy.vision import estimator

_PATTERNS = 64


class Jitter(NamedTuple):
    patterns: Any  # for each frame, an index into the noise
    gains: Any  # (n, 3)


class Augmentation:
    """The noise is multiplicative, for the grain and gloss that fast frames lack."""

    def __init__(self, size: tuple[int, ...], rng: np.random.Generator) -> None:
        fields = np.ones((_PATTERNS, *size, 3), np.float32)
        for field in fields[1:]:
            for step in 1, 2, 4, 8, 24:
                coarse = rng.standard_normal([side // step + 1 for side in size], np.float32)
                smooth = Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BILINEAR)  # type: ignore[arg-type]
                field += rng.uniform(0.0, 0.07 if step > 2 else 0.04) * np.array(smooth)[..., None]
            field += rng.uniform(0.0, 0.02) * rng.standard_normal(field.shape, np.float32)
        self.noise = jax.device_put(estimator.patches(fields, *size))

    def draw(self, count: int, rng: np.random.Generator) -> Jitter:
        gains = rng.uniform(0.97, 1.03, (count, 3)) * rng.uniform(0.97, 1.05, (count, 1))
        return Jitter(rng.integers(_PATTERNS, size=count), gains.astype(np.float32))


def augmented(patches: Any, noise: Any, jitter: Jitter) -> jax.Array:
    gains = jnp.tile(jitter.gains, estimator.PATCH_SIZE // 3)[:, None]
    return patches * noise[jitter.patterns] * gains


def shifted(frames: Any, most: int, rng: np.random.Generator) -> Any:
    """Frames (n, height, width, 3), each moved by up to ``most`` pixels (arXiv 2004.13649)."""
    (height, width), around = frames.shape[1:3], (most, most)
    padded = np.pad(frames, ((0, 0), around, around, (0, 0)), "edge")
    corners = zip(padded, rng.integers(2 * most + 1, size=(len(frames), 2)), strict=True)
    return np.array([one[top : top + height, left : left + width] for one, (top, left) in corners])
