"""The state estimator: a small network that predicts object and goal positions from a frame.

It is made of matrix products over patches, which a CPU does far faster than convolutions.
Keypoints are spatial soft arg-maxima (Levine et al., arXiv 1504.00702), each with a learned shift
within its cell. ``xp`` is NumPy, which also traces the ONNX export, or ``jax.numpy``.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from handiwork.policy.layers import Shapes, dense, mlp, relu
from handiwork.wire import HAND_SIZE

PREDICTED = np.r_[4:18, 36:39]  # the values of an observation that the estimator supplies
CELL = 8  # pixels: four patches of 4 by 4
PATCH_SIZE = 3 * (CELL // 2) ** 2
OUTPUT_SCALE = 0.1  # metres that an output of 1 stands for
_PIXEL_SCALE = np.float32(1 / 48)
_HAND_SCALE = np.array([10, 10, 10, 3], np.float32)


def shapes(size: tuple[int, ...], tasks: int, wide: int = 256) -> Shapes:
    """The weights' shapes, by stored name. The three means and ``cell_places`` are not learned."""
    cells, patch, cell, keypoints, thin = size[0] * size[1] // CELL**2, 24, 64, 16, 4
    head = 2 * keypoints + thin * cells + HAND_SIZE + tasks
    layers = {"patch": (PATCH_SIZE, patch), "cell": (4 * patch, cell), "mix": (cell, cell)}
    layers |= {"spot": (cell, 3 * keypoints), "thin": (cell, thin), "first": (head, wide)}
    layers |= {"second": (wide, wide), "last": (wide, tasks * len(PREDICTED))}
    return (
        {f"{name}_kernel": shape for name, shape in layers.items()}
        | {f"{name}_bias": shape[1:] for name, shape in layers.items()}
        | {"place_bias": (cells, cell), "task_bias": (tasks, cell), "cell_places": (2, cells, 1)}
        | {"frame_mean": (4 * cells, PATCH_SIZE), "hand_mean": (HAND_SIZE,)}
        | {"guess_mean": (tasks, len(PREDICTED))}
    )


def patches(frames: Any, height: int, width: int) -> Any:
    """Frames (n, height, width, 3) as (n, 4 * cells, `PATCH_SIZE`)."""
    side = CELL // 2
    blocks = np.reshape(frames, (-1, height // CELL, 2, side, width // CELL, 2, 3 * side))
    ordered = np.transpose(blocks, (0, 1, 4, 2, 5, 3, 6))
    return np.reshape(ordered, (-1, height * width // side**2, PATCH_SIZE))


def predict(xp: Any, w: Mapping[str, Any], pixels: Any, hands: Any, one_hots: Any) -> Any:
    """The `PREDICTED` values, from float32 `patches`, hands (n, 4) and tasks (n, tasks)."""

    def layer(name: str) -> tuple[Any, Any]:
        return w[f"{name}_kernel"], w[f"{name}_bias"]

    (cells, _), tasks = w["place_bias"].shape, len(w["task_bias"])
    # Rows keep an axis of their own, so that NumPy's result does not depend on the batch.
    one_hots = xp.reshape(one_hots, (-1, 1, tasks))
    x = relu(dense((pixels - w["frame_mean"]) * _PIXEL_SCALE, *layer("patch")), xp)
    x = xp.reshape(x, (-1, cells, len(w["cell_kernel"])))
    x = relu(dense(x, *layer("cell")) + one_hots @ w["task_bias"], xp)
    x = relu(dense(x, *layer("mix")) + w["place_bias"], xp)

    maps, count = dense(x, *layer("spot")), len(w["spot_bias"]) // 3
    scores = maps[..., :count]
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    total = xp.sum(weights, axis=1, keepdims=True)
    keypoints = []
    for axis, centres in enumerate(w["cell_places"], start=1):
        shifts = maps[..., axis * count : (axis + 1) * count] * np.float32(0.25)
        keypoints.append(xp.sum(weights * (centres + shifts), axis=1, keepdims=True) / total)
    thin = xp.reshape(relu(dense(x, *layer("thin")), xp), (-1, 1, cells * len(w["thin_bias"])))
    hands = xp.reshape((hands - w["hand_mean"]) * _HAND_SCALE, (-1, 1, HAND_SIZE))
    x = xp.concatenate([*keypoints, thin * np.float32(0.25), hands, one_hots], axis=2)
    x = mlp([layer("first"), layer("second"), layer("last")], x, partial(relu, xp=xp))
    own = one_hots @ xp.reshape(x, (-1, tasks, len(PREDICTED)))
    values = own * np.float32(OUTPUT_SCALE) + one_hots @ w["guess_mean"]
    return xp.reshape(values, (-1, len(PREDICTED)))


def as_observations(hands: Any, predicted: Any, hands_then: Any = None) -> Any:
    """Meta-World's 39 values. The previous ones are those of the frame's own moment."""
    objects, before = predicted[..., :14], hands if hands_then is None else hands_then
    return np.concatenate([hands, objects, before, objects, predicted[..., 14:17]], axis=-1)
