"""A Gymnasium environment's observations as one vector, and its physics as a pose."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Env
from gymnasium.spaces import Box, Dict, Discrete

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
    """A box as it is, or all the boxes of a dict joined. None for any other space."""
    if isinstance(space, Dict):
        boxes = [box for key in _in_order(space) if (box := flat_space(space[key])) is not None]
        if boxes and len(boxes) == len(space):
            low, high = ([getattr(box, end).ravel() for box in boxes] for end in ("low", "high"))
            return Box(np.hstack(low, dtype="f8"), np.hstack(high, dtype="f8"), dtype=np.float64)
    return space if isinstance(space, Box) else None


def flat(obs: Any, *leading: int) -> Floats:
    """An observation as one vector, or those of the shape ``leading`` as such an array."""
    if isinstance(obs, Mapping):
        return np.concatenate([flat(obs[key], *leading) for key in _in_order(obs)], axis=-1)
    return np.reshape(obs, (*leading, -1))


def env_actions(space: Any, actions: Floats) -> Any:
    """Flat actions, each as the environment takes it."""
    if isinstance(space, Discrete):
        return (space.start + actions[:, 0].astype(np.int64)).tolist()
    return actions.reshape(-1, *space.shape).astype(space.dtype).clip(space.low, space.high)


def _in_order(parts: Any) -> Sequence[Any]:
    """Sorted, since a space and its observations need not list their keys alike."""
    return GOAL_KEYS if set(parts.keys()) == set(GOAL_KEYS) else sorted(parts.keys(), key=str)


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
