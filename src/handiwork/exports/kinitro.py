"""A Kinitro submission: the policy, and a copy of the modules that act with it and serve it.

So a submission checks observations and acts as ``handiwork serve`` does.
"""

import ast
import shutil
import sys
import tarfile
import tempfile
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from string import Template

from handiwork.errors import InputError
from handiwork.policy.loading import POLICY_FILE
from handiwork.policy.submission import TEMPLATES
from handiwork.policy.trained import TrainedPolicy
from handiwork.policy.vision import recognition
from handiwork.policy.vision.base import VisionPolicy
from handiwork.sim.suites import ALL_TASKS, is_own

_PACKAGE = Path(__file__).parents[1]
_ENTRY_POINTS = ("handiwork.policy.agent", "handiwork.serve.server")


def _check(policy: TrainedPolicy, task: str | None) -> None:
    """Refuse an entry that could not answer the platform's evaluators."""
    tasks = ", ".join(policy.tasks)
    if not type(policy).__module__.startswith("handiwork."):
        raise InputError(f"a submission takes only built-in kinds of policy, not {policy.kind}")
    if not any(name in ALL_TASKS or is_own(name) for name in policy.tasks):
        raise InputError(f"Kinitro plays Meta-World, not {tasks}; export this policy as ONNX")
    if isinstance(policy, VisionPolicy):
        policy.for_kinitro()
    if task is None and len(policy.tasks) > 1 and not policy.frames:
        raise InputError(
            f"Kinitro sends a state policy no task, so give --task with one of {tasks}"
        )


def write(policy: TrainedPolicy, task: str | None, out: Path) -> None:
    _check(policy, task)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        policy.save(folder / POLICY_FILE)
        for template in TEMPLATES.glob("*.in"):
            text = Template(template.read_text("utf-8")).substitute(task=ascii(task))
            (folder / template.stem).write_text(text, "utf-8")
        for source in _sources(*_ENTRY_POINTS, type(policy).__module__):
            copy = folder / source.relative_to(_PACKAGE.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
        licence = distribution("handiwork").read_text("licenses/LICENSE")
        (folder / "handiwork" / "LICENSE").write_text(licence or "", "utf-8")
        with tarfile.open(out, "w:gz") as archive:
            for entry in sorted(folder.iterdir()):
                archive.add(entry, entry.name, filter=_anonymous)


def _sources(*modules: str) -> set[Path]:
    """The files of these modules, of those that they import on loading, and their data."""
    found: dict[str, Path] = {}
    wanted = list(modules)
    while wanted:
        if (name := wanted.pop()) in found or name.partition(".")[0] != "handiwork":
            continue
        found[name] = file = Path(str(import_module(name).__file__))
        wanted.append(name.rpartition(".")[0])
        for node in ast.parse(file.read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and (module := node.module):
                inner = (f"{module}.{alias.name}" for alias in node.names)
                wanted += [module, *(one for one in inner if one in sys.modules)]
    data = [recognition.THUMBNAILS] * (recognition.__name__ in found)
    return {*found.values(), *data, *(_PACKAGE / "wire").glob("*.capnp")}


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Without the user's name, and readable by whichever user the platform runs as."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() else 0o644
    return member
