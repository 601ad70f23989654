"""The state estimator: a small network that predicts object and goal positions from a frame.

It is made of matrix products over patches, which a CPU does far faster than convolutions.
Keypoints are spatial soft arg-maxima (Levine et al., arXiv 1504.00702), each with a learned shift
within its cell. ``xp`` is NumPy, which also traces the ONNX export, or ``jax.numpy``.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from handiwork.policy.layers import Shapes, dense, relu
from handiwork.wire import HAND_SIZE

PREDICTED = np.r_[4:18, 36:39]  # the values of an observation that the estimator supplies
CELL = 8  # pixels: four patches of 4 by 4
PATCH_SIZE = 3 * (CELL // 2) ** 2
OUTPUT_SCALE = 0.1  # metres that an output of 1 stands for
_PIXEL_SCALE = np.float32(1 / 48)
HAND_SCALE = np.array([10, 10, 10, 3], np.float32)


def shapes(
    size: tuple[int, ...],
    tasks: int,
    wide: int = 256,
    outputs: int = len(PREDICTED),
    features: int | None = None,
) -> Shapes:
    """The weights' shapes, by stored name. The three means and ``cell_places`` are not learned.

    Given that many ``features`` for each cell, the network has no layer for patches.
    """
    cells, patch, cell, keypoints, thin = size[0] * size[1] // CELL**2, 24, 64, 16, 4
    head = 2 * keypoints + thin * cells + HAND_SIZE + tasks
    layers = {} if features else {"patch": (PATCH_SIZE, patch)}
    layers |= {"cell": (features or 4 * patch, cell), "mix": (cell, cell)}
    layers |= {"spot": (cell, 3 * keypoints), "thin": (cell, thin), "first": (head, wide)}
    layers |= {"second": (wide, wide), "last": (wide, tasks * outputs)}
    return (
        {f"{name}_kernel": shape for name, shape in layers.items()}
        | {f"{name}_bias": shape[1:] for name, shape in layers.items()}
        | {"place_bias": (cells, cell), "task_bias": (tasks, cell), "cell_places": (2, cells, 1)}
        | {"frame_mean": (cells, features) if features else (4 * cells, PATCH_SIZE)}
        | {"hand_mean": (HAND_SIZE,), "guess_mean": (tasks, outputs)}
    )


def patches(frames: Any, height: int, width: int) -> Any:
    """Frames (n, height, width, 3) as (n, 4 * cells, `PATCH_SIZE`)."""
    side = CELL // 2
    blocks = np.reshape(frames, (-1, height // CELL, 2, side, width // CELL, 2, 3 * side))
    ordered = np.transpose(blocks, (0, 1, 4, 2, 5, 3, 6))
    return np.reshape(ordered, (-1, height * width // side**2, PATCH_SIZE))


def predict(xp: Any, w: Mapping[str, Any], pixels: Any, hands: Any, one_hots: Any) -> Any:
    """The `PREDICTED` values, from float32 `patches`, hands (n, 4) and tasks (n, tasks)."""
    return own_outputs(xp, w, hidden(xp, w, embedded(xp, w, pixels), hands, one_hots), one_hots)


def embedded(xp: Any, w: Mapping[str, Any], pixels: Any) -> Any:
    """Features (n, cells, size) of `patches`."""
    x = relu(_dense(w, "patch", (pixels - w["frame_mean"]) * _PIXEL_SCALE), xp)
    return xp.reshape(x, (-1, len(w["place_bias"]), len(w["cell_kernel"])))


def hidden(xp: Any, w: Mapping[str, Any], features: Any, hands: Any, one_hots: Any) -> Any:
    """The last hidden layer, of shape (n, 1, width)."""
    # Rows keep an axis of their own, so that NumPy's result does not depend on the batch.
    one_hots = xp.reshape(one_hots, (-1, 1, len(w["task_bias"])))
    x = relu(_dense(w, "cell", features) + one_hots @ w["task_bias"], xp)
    x = relu(_dense(w, "mix", x) + w["place_bias"], xp)

    maps, count = _dense(w, "spot", x), len(w["spot_bias"]) // 3
    scores = maps[..., :count]
    weights = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    total = xp.sum(weights, axis=1, keepdims=True)
    keypoints = []
    for axis, centres in enumerate(w["cell_places"], start=1):
        shifts = maps[..., axis * count : (axis + 1) * count] * np.float32(0.25)
        keypoints.append(xp.sum(weights * (centres + shifts), axis=1, keepdims=True) / total)
    size = len(w["place_bias"]) * len(w["thin_bias"])
    thin = xp.reshape(relu(_dense(w, "thin", x), xp), (-1, 1, size))
    hands = xp.reshape((hands - w["hand_mean"]) * HAND_SCALE, (-1, 1, HAND_SIZE))
    x = xp.concatenate([*keypoints, thin * np.float32(0.25), hands, one_hots], axis=2)
    return relu(_dense(w, "second", relu(_dense(w, "first", x), xp)), xp)


def own_outputs(xp: Any, w: Mapping[str, Any], x: Any, one_hots: Any) -> Any:
    """From `hidden` to (n, outputs), by each row's own task's head."""
    tasks, outputs = w["guess_mean"].shape
    one_hots = xp.reshape(one_hots, (-1, 1, tasks))
    own = one_hots @ xp.reshape(_dense(w, "last", x), (-1, tasks, outputs))
    return xp.reshape(own * np.float32(OUTPUT_SCALE) + one_hots @ w["guess_mean"], (-1, outputs))


def _dense(w: Mapping[str, Any], name: str, x: Any) -> Any:
    return dense(x, w[f"{name}_kernel"], w[f"{name}_bias"])


def as_observations(hands: Any, predicted: Any, hands_then: Any = None) -> Any:
    """Meta-World's 39 values. The previous ones are those of the frame's own moment."""
    objects, before = predicted[..., :14], hands if hands_then is None else hands_then
    return np.concatenate([hands, objects, before, objects, predicted[..., 14:17]], axis=-1)
