"""A Gymnasium environment's observations as one vector, and its physics as a pose."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.spaces import Box, Dict

from handiwork.sim.pool import Floats

# In a maze this is the position, the rest of the body and the goal, as in D4RL's data.
GOAL_KEYS = ("achieved_goal", "observation", "desired_goal")
MAX_ACTION = 1e9


def has_bounds(space: Box) -> bool:
    """A huge bound, such as the largest float32, stands for none."""
    largest = float(np.finfo(space.dtype.name).max) if space.dtype.kind == "f" else np.inf
    bounds = np.array([space.low, space.high], np.float64)
    return bool((np.abs(bounds) < min(MAX_ACTION, largest)).all())


def flat_space(space: object) -> Box | None:
    """A box as it is, or the boxes of a goal environment joined."""
    if isinstance(space, Dict) and set(space.keys()) == set(GOAL_KEYS):
        boxes = [box for key in GOAL_KEYS if isinstance(box := space[key], Box)]
        if len(boxes) == len(GOAL_KEYS):
            low, high = ([getattr(box, end).ravel() for box in boxes] for end in ("low", "high"))
            return Box(np.hstack(low), np.hstack(high), dtype=np.float64)
    return space if isinstance(space, Box) else None


def flat(obs: Any) -> Floats:
    if isinstance(obs, Mapping):
        return np.hstack([np.ravel(obs[key]) for key in GOAL_KEYS])
    return np.ravel(obs)


def pose_size(env: Env[Any, Any]) -> int:
    """Of qpos, qvel and a maze's goal, joined; 0 for an environment that cannot be posed."""
    body, goal = _body(env), 2 * hasattr(env.unwrapped, "maze")
    return body.model.nq + body.model.nv + goal if hasattr(body, "set_state") else 0


def set_pose(env: Env[Any, Any], pose: Floats) -> None:
    body = _body(env)
    qpos, qvel, goal = np.split(pose.copy(), np.cumsum([body.model.nq, body.model.nv]))
    body.set_state(qpos, qvel)
    if goal.size:
        env.unwrapped.goal = goal  # type: ignore[attr-defined]


def _body(env: Env[Any, Any]) -> Any:
    return getattr(env.unwrapped, "ant_env", env.unwrapped)
