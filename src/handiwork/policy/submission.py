"""A Kinitro submission that `export` wrote, as a policy. None of the archive's code is run.

So its ``agent.py`` must be as `export` wrote it, which tells what that code would do.
"""

import ast
import re
import shutil
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from string import Template
from typing import Any

import numpy as np

from handiwork.errors import InputError
from handiwork.files import load_arrays, temporary_folder
from handiwork.policy.interface import Carry, Policy
from handiwork.policy.trained import TrainedPolicy, restored
from handiwork.policy.vision.base import VisionPolicy
from handiwork.sim.actions import Actions
from handiwork.sim.pool import Ints

TEMPLATES = Path(__file__).parents[1] / "exports" / "submission"
MAX_BYTES, MAX_FILES = 2**30, 10_000
_AGENT, _POLICY = "agent.py", "policy.safetensors"
_SERVE_IT = "unpack it, start its main.py, and give capnp://127.0.0.1:8000"


@dataclass(frozen=True, eq=False)
class OneTask(Policy):
    """The platform names no task, so a submission plays the one that it was exported for."""

    policy: TrainedPolicy
    task: str

    def __post_init__(self) -> None:
        shared = {name: getattr(self.policy, name) for name in ("hides_goal", "taught", "arm")}
        vars(self).update(shared, tasks=(self.task,), _task_id=self.policy.task_id(self.task))

    @property
    def observation_size(self) -> int:
        return self.policy.observation_size

    @property
    def action_size(self) -> int:
        return self.policy.action_size

    def step(self, carry: Carry, obs: Any, task_ids: Ints) -> tuple[Carry, Actions]:
        return self.policy.step(carry, obs, np.full_like(task_ids, vars(self)["_task_id"]))


def load_submission(path: Path) -> Policy:
    folder = _unpacked(path)
    code = (folder / _AGENT).read_text("utf-8", errors="replace")
    named = re.search(r"^TASK = (None|'[^'\n]*')", code, re.MULTILINE)
    template = Template((TEMPLATES / f"{_AGENT}.in").read_text("utf-8"))
    if not named or code != template.substitute(task=named[1]):
        raise InputError(
            f"{path} has an {_AGENT} of its own, and handiwork runs no code from an archive; if "
            f"you trust it, {_SERVE_IT}"
        )
    try:
        policy = restored(*load_arrays(folder / _POLICY, "policy"), path)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(path))) from None
    policy = policy.for_kinitro() if isinstance(policy, VisionPolicy) else policy
    task = ast.literal_eval(named[1])
    return OneTask(policy, task) if task and len(policy.tasks) > 1 and not policy.frames else policy


def _unpacked(path: Path) -> Path:
    """A folder with the agent and its weights. No name in the archive decides where they go."""
    folder, size = temporary_folder(), 0
    try:
        with tarfile.open(path, "r:gz") as archive:
            for count, member in enumerate(archive, 1):
                if (size := size + member.size) > MAX_BYTES or count > MAX_FILES:
                    raise InputError(f"{path} is over {MAX_BYTES:,} bytes or {MAX_FILES:,} files")
                name = str(PurePosixPath(member.name))
                if name in (_AGENT, _POLICY) and member.isfile():
                    with (folder / name).open("wb") as copy:
                        shutil.copyfileobj(archive.extractfile(member), copy)  # type: ignore[arg-type]
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        raise InputError(f"{path} is not a whole .tar.gz archive: {error}") from None
    if missing := [name for name in (_AGENT, _POLICY) if not (folder / name).exists()]:
        raise InputError(
            f"{path} has no {missing[0]} at its top, so `handiwork export` did not write it; for "
            f"another's submission, {_SERVE_IT}"
        )
    return folder
