"""The statistics that LeRobot normalises with, of one episode and of several."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Stats = dict[str, list[Any]]

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def of_column(column: NDArray[Any]) -> Stats:
    values = column.reshape(len(column), -1).astype(np.float64)
    stats = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    stats |= zip(_QUANTILES, np.quantile(values, list(_QUANTILES.values()), axis=0), strict=True)
    return {name: each.tolist() for name, each in stats.items()} | {"count": [len(values)]}


def of_frames(frames: NDArray[np.uint8]) -> Stats:
    """By channel, with shape (3, 1, 1), for values from 0 to 1."""
    stats = of_column(frames.reshape(-1, 3) / 255)
    return {name: [[[v]] for v in each] for name, each in stats.items()} | {"count": [len(frames)]}


def merged(one: Stats, other: Stats) -> Stats:
    """Quantiles do not add up. As in LeRobot, the outer of the two is kept."""
    both = {name: np.array([one[name], other[name]]) for name in one}
    counts = both["count"][:, 0]
    mean = np.average(both["mean"], 0, counts)
    variance = np.average(both["std"] ** 2 + (both["mean"] - mean) ** 2, 0, counts)
    stats = {"mean": mean, "std": np.sqrt(variance), "count": both["count"].sum(axis=0)}
    for name, share in {"min": 0.0, "max": 1.0, **_QUANTILES}.items():
        stats[name] = both[name].min(axis=0) if share <= 0.5 else both[name].max(axis=0)
    return {name: stats[name].tolist() for name in one}
