"""Which tasks a model is scored or filmed on when none is named.

Naming a task's file or module runs it, and a run folder may be a stranger's. So a run's own task
is taken from its folder only if this user has trained on it, which the cache remembers.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from handiwork.cache import cache_root
from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.policy.interface import Policy
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.folder import CONFIG_FILE
from handiwork.run.record import Record
from handiwork.sim.arms import Arm
from handiwork.sim.gymnasium.registry import registered_ids
from handiwork.sim.suites import ALL_TASKS, Suite, is_own, suite_of
from handiwork.sim.ur5.names import is_ur5


def remember_task(suite: Suite) -> None:
    if suite.files or ":" in suite.name.removeprefix("ML1:"):
        with suppress(OSError):
            _mark(suite.name).parent.mkdir(parents=True, exist_ok=True)
            _mark(suite.name).touch()


def own_tasks(policy: Policy, model: str | Path | None) -> str | None:
    """The ``TASKS`` text for what the policy at ``model`` was trained on, if it was."""
    if not isinstance(policy, TrainedPolicy):
        return None
    known = (*ALL_TASKS, *registered_ids())
    foreign = [t for t in policy.tasks if not (t in known or is_ur5(t) or t.startswith("AntMaze"))]
    if not foreign:
        return suite_of(policy.tasks, bool(policy.hides_goal)) + (policy.arm or Arm()).suffix
    stored = _stored_task(user_path(model or "").resolve())
    if all(task in stored for task in foreign) and _mark(stored).exists():
        return stored
    example = "the file's path" if is_own(foreign[0]) else f"MODULE:{foreign[0]}"
    example += f", which was {stored} in training" * (foreign[0] in stored)
    raise InputError(f"this policy learned {', '.join(foreign)}; give --task with {example}")


def _stored_task(model: Path) -> str:
    """A run's folder is the model, or holds it as ``checkpoints/N/policy.safetensors`` at most."""
    for folder in model, *model.parents[:3]:
        with suppress(InputError):
            return str(Record.read(folder / CONFIG_FILE).settings.get("task"))
    return ""


def _mark(task: str) -> Path:
    return cache_root() / "trained-tasks" / hashlib.sha256(os.fsencode(task)).hexdigest()
