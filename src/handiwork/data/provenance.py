"""Whether the environment that a Minari dataset describes is the one that a pool plays."""

import json
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from handiwork.errors import InputError
from handiwork.sim.gymnasium.spaces import flat_space, has_bounds
from handiwork.sim.gymnasium.specs import arguments
from handiwork.sim.pool import Pool

# These change pictures, rewards or when an episode ends, and not what an action does.
_HARMLESS_ARGUMENTS = frozenset(
    {"render_mode", "width", "height", "camera_id", "camera_name", "default_camera_config"}
    | {"reward_type", "continuing_task", "reset_target", "terminate_when_unhealthy"}
)
_HARMLESS_WRAPPERS = ("ClipAction", "FlattenObservation")


def check(where: str, spec: Mapping[str, Any], action_space: object, pool: Pool) -> None:
    """``spec`` is the dataset's ``env_spec`` as JSON values. Nothing that it names is loaded."""
    actions, (low, high) = flat_space(action_space), pool.action_bounds
    if actions is not None and has_bounds(actions) and actions.low.size == low.size:
        theirs = actions.low.ravel(), actions.high.ravel()
        if not np.allclose(theirs, (low, high), rtol=1e-3):
            raise InputError(
                f"{where} was recorded with actions from {theirs[0]} to {theirs[1]}, and "
                f"{pool.tasks[0]} takes {low} to {high}; store them in its units"
            )
    if spec and pool.settings.sim == "gymnasium" and (found := _differences(spec, pool.tasks[0])):
        raise InputError(
            f"{where} was recorded with {', '.join(found)}, unlike {pool.tasks[0]}; register the "
            "environment as it was recorded, and give that id as --task"
        )


def is_renamed(spec: Mapping[str, Any], pool: Pool) -> bool:
    """Whether the pool's id stands for the dataset's class, with its arguments."""
    if pool.settings.sim != "gymnasium" or not spec.get("entry_point"):
        return False
    task = pool.tasks[0]
    own = gymnasium.registry[task]
    unstated = own.kwargs.keys() - (spec.get("kwargs") or {}).keys() - _HARMLESS_ARGUMENTS
    return own.entry_point == spec["entry_point"] and not unstated and not _differences(spec, task)


def _differences(spec: Mapping[str, Any], task: str) -> list[str]:
    ours = json.loads(json.dumps(arguments(task), default=repr))
    found = [
        f"{name}={value}"
        for name, value in (spec.get("kwargs") or {}).items()
        if name not in _HARMLESS_ARGUMENTS and (name not in ours or ours[name] != value)
    ]
    wrappers = {wrapper["name"] for wrapper in spec.get("additional_wrappers") or ()}
    wrappers -= {wrapper.name for wrapper in gymnasium.registry[task].additional_wrappers}
    changing = (name for name in wrappers if "Action" in name or "Observation" in name)
    return found + [f"the wrapper {n}" for n in sorted(changing) if n not in _HARMLESS_WRAPPERS]
