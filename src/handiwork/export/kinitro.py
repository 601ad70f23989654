"""A Kinitro submission: the policy, and a copy of the modules that act with it and serve it.

So a submission checks observations and acts as ``handiwork serve`` does.
"""

import shutil
import tarfile
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from handiwork.errors import InputError
from handiwork.policy.loading import POLICY_FILE
from handiwork.policy.trained import TrainedPolicy
from handiwork.sim.suites import ALL_TASKS, is_own

_PACKAGE = Path(__file__).parents[1]
_TEMPLATES = Path(__file__).with_name("submission")
_MODULES = """
    __init__.py errors.py extras.py files.py settings.py learn/__init__.py learn/eyes.py
    learn/inputs.py policy/*.py serve/*.py sim/__init__.py sim/actions.py sim/cameras/__init__.py
    sim/gymnasium/__init__.py sim/gymnasium/registry.py sim/pool.py sim/snapshots.py sim/spec.py
    sim/suites.py sim/ur5/__init__.py sim/ur5/names.py wire/__init__.py
    wire/agent.capnp wire/messages.py sim/sources.py user_modules.py
"""


def _check(policy: TrainedPolicy, task: str | None) -> None:
    """Refuse an entry that could not answer the platform's evaluators."""
    tasks = ", ".join(policy.tasks)
    if not any(name in ALL_TASKS or is_own(name) for name in policy.tasks):
        raise InputError(f"Kinitro plays Meta-World, not {tasks}; export this policy as ONNX")
    if task is None and len(policy.tasks) > 1 and not policy.frames:
        raise InputError(
            f"Kinitro sends a state policy no task, so give --task with one of {tasks}"
        )


def write(policy: TrainedPolicy, task: str | None, out: Path) -> None:
    _check(policy, task)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy.save(folder / POLICY_FILE)
        for template in _TEMPLATES.glob("*.in"):
            text = Template(template.read_text("utf-8")).substitute(task=ascii(task))
            (folder / template.stem).write_text(text, "utf-8")
        for source in (path for pattern in _MODULES.split() for path in _PACKAGE.glob(pattern)):
            copy = folder / source.relative_to(_PACKAGE.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        licence = distribution("handiwork").read_text("licenses/LICENSE")
        (folder / "handiwork" / "LICENSE").write_text(licence or "", "utf-8")
        with tarfile.open(out, "w:gz") as archive:
            for entry in sorted(folder.iterdir()):
                archive.add(entry, entry.name, filter=_anonymous)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Without the user's name, and readable by whichever user the platform runs as."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() else 0o644
    return member
