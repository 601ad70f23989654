"""A small network that says where the objects and the goal are in a frame.

It is made of matrix products over patches, which a CPU does far faster than convolutions. Spots
are soft arg-maxima over the frame (Levine et al., arXiv 1504.00702), each with a learned shift
within its cell. One definition serves NumPy, JAX and the ONNX export, as ``xp``.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from handiwork.wire import HAND_SIZE

GUESSED = np.r_[4:18, 36:39]  # the values of an observation that the eyes stand in for
CELL = 8  # pixels: four patches of 4 by 4
PATCH_SIZE = 3 * (CELL // 2) ** 2
REACH = 0.1  # metres that an output of 1 stands for
_CONTRAST = np.float32(1 / 48)

Weights = Mapping[str, Any]


def shapes(size: tuple[int, ...], tasks: int, wide: int = 256) -> dict[str, tuple[int, ...]]:
    """Of the weights. The three means and the cells' places are not learned."""
    cells, patch, cell, spots, thin = size[0] * size[1] // CELL**2, 24, 64, 16, 4
    head = 2 * spots + thin * cells + HAND_SIZE + tasks
    layers = {"patch": (PATCH_SIZE, patch), "cell": (4 * patch, cell), "mix": (cell, cell)}
    layers |= {"spot": (cell, 3 * spots), "thin": (cell, thin), "first": (head, wide)}
    layers |= {"second": (wide, wide), "last": (wide, tasks * len(GUESSED))}
    return (
        {f"{name}_kernel": shape for name, shape in layers.items()}
        | {f"{name}_bias": shape[1:] for name, shape in layers.items()}
        | {"place_bias": (cells, cell), "task_bias": (tasks, cell), "cell_places": (2, cells, 1)}
        | {"frame_mean": (4 * cells, PATCH_SIZE), "hand_mean": (HAND_SIZE,)}
        | {"guess_mean": (tasks, len(GUESSED))}
    )


def patches(frames: Any, height: int, width: int) -> Any:
    """Frames (n, height, width, 3) as (n, 4 * cells, `PATCH_SIZE`)."""
    side = CELL // 2
    blocks = np.reshape(frames, (-1, height // CELL, 2, side, width // CELL, 2, 3 * side))
    ordered = np.transpose(blocks, (0, 1, 4, 2, 5, 3, 6))
    return np.reshape(ordered, (-1, height * width // side**2, PATCH_SIZE))


def guess(xp: Any, w: Weights, pixels: Any, hands: Any, one_hots: Any) -> Any:
    """The `GUESSED` values, from float32 `patches`, hands (n, 4) and tasks (n, tasks)."""

    def dense(name: str, x: Any, bias: Any = None) -> Any:
        return x @ w[f"{name}_kernel"] + (w[f"{name}_bias"] if bias is None else bias)

    def relu(x: Any) -> Any:
        return xp.maximum(x, np.float32(0))

    (cells, _), tasks = w["place_bias"].shape, len(w["task_bias"])
    # Rows keep an axis of their own, so that NumPy's result does not depend on the batch.
    one_hots = xp.reshape(one_hots, (-1, 1, tasks))
    x = relu(dense("patch", (pixels - w["frame_mean"]) * _CONTRAST))
    x = xp.reshape(x, (-1, cells, len(w["cell_kernel"])))
    x = relu(dense("cell", x) + one_hots @ w["task_bias"])
    x = relu(dense("mix", x) + w["place_bias"])

    spots, count = dense("spot", x), len(w["spot_bias"]) // 3
    scores = spots[..., :count]
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    total = xp.sum(weights, axis=1, keepdims=True)
    parts = []
    for axis, places in enumerate(w["cell_places"], start=1):
        shifts = spots[..., axis * count : (axis + 1) * count] * np.float32(0.25)
        parts.append(xp.sum(weights * (places + shifts), axis=1, keepdims=True) / total)
    thin = xp.reshape(relu(dense("thin", x)), (-1, 1, cells * len(w["thin_bias"])))
    hands = xp.reshape((hands - w["hand_mean"]) * _HAND_SCALE, (-1, 1, HAND_SIZE))
    x = xp.concatenate([*parts, thin * np.float32(0.25), hands, one_hots], axis=2)
    x = dense("last", relu(dense("second", relu(dense("first", x)))))
    own = one_hots @ xp.reshape(x, (-1, tasks, len(GUESSED)))
    return xp.reshape(own * np.float32(REACH) + one_hots @ w["guess_mean"], (-1, len(GUESSED)))


def as_observations(hands: Any, guesses: Any) -> Any:
    """Meta-World's 39 values. One frame shows no motion, so the previous ones are the current."""
    current = np.concatenate([hands, guesses[..., :14]], axis=-1)
    return np.concatenate([current, current, guesses[..., 14:17]], axis=-1)


_HAND_SCALE = np.array([10, 10, 10, 3], np.float32)
