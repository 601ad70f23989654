"""The policies, demonstrations and code of a run, packed for a worker with no shared disk."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

from handiwork.errors import InputError
from handiwork.policy.loading import load_kind
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.config_files import Values
from handiwork.run.digests import FILE_SETTINGS, digest_of, task_code
from handiwork.run.user_code import UserCode
from handiwork.sim.suites import find_suite
from handiwork.user_modules import is_users

MAX_BYTES = 10**9


@dataclass(frozen=True, eq=False)
class Bundle:
    content: bytes  # a zip file, which `unpack` turns into a folder that the setting can name
    digest: str


class Bundles:
    """Reads each file once, however many runs name it."""

    def __init__(self) -> None:
        self._packed: dict[tuple[str, str], Bundle | None] = {}
        self._policies: dict[str, TrainedPolicy] = {}

    def starting_policy(self, model: str | None, kind: type[TrainedPolicy]) -> TrainedPolicy | None:
        if model is not None and model not in self._policies:
            self._policies[model] = load_kind(model, kind, "start from")
        return None if model is None else self._policies[model]

    def named_in(self, values: Values) -> dict[str, Bundle]:
        """A bundle for each setting that names something on this machine's disk."""
        named = [(name, text) for name, text in values.items() if name in _FINDERS and text]
        for name, text in named:
            if (name, text) not in self._packed:
                files = _FINDERS[name](text)
                self._packed[name, text] = _pack(text, files) if files else None
        return {name: bundle for name, text in named if (bundle := self._packed[name, text])}


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)


def _task_files(text: str) -> dict[str, Path]:
    """Each task's file, with what it uses from its own folder."""
    suite = find_suite(text)
    used = task_code(suite).files
    return {
        file.relative_to(folder).as_posix(): file
        for folder in (Path(own).parent for own in suite.files)
        for file in used
        if file.is_relative_to(folder)
    }


def _plugin_files(names: str) -> dict[str, Path]:
    """Each module that is not installed, with what it uses from the folder that it lies in."""
    files: dict[str, Path] = {}
    for name in names.split():
        (code := UserCode()).add_module(name)
        if top := next(filter(is_users, code.files), None):
            root = top.parents[top.name == "__init__.py"]
            inside = (file for file in code.files if file.is_relative_to(root))
            files |= {file.relative_to(root).as_posix(): file for file in inside}
    return files


_FINDERS = {"task": _task_files, "plugins": _plugin_files} | FILE_SETTINGS


def _pack(text: str, files: dict[str, Path]) -> Bundle:
    if (size := sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise InputError(f"{text} holds {size:,} bytes, and a sweep sends at most {MAX_BYTES:,}")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file.read_bytes())
    return Bundle(content.getvalue(), digest_of(files))
