"""The policies, demonstrations and tasks of a run, packed for a worker with no shared disk."""

import hashlib
import io
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path

from handiwork.demos import sources
from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.policy.loading import POLICY_FILE, is_address, load, load_network
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.config_files import Values
from handiwork.sim.suites import find_suite

MAX_BYTES = 10**9


@dataclass(frozen=True, eq=False)
class Parcel:
    content: bytes  # a zip file, which `unpack` turns into a folder that the setting can name
    digest: str


class Parcels:
    """Reads each file once, however many runs name it."""

    def __init__(self) -> None:
        self._packed: dict[tuple[str, str], Parcel | None] = {}
        self._policies: dict[str, NetworkPolicy] = {}

    def starting_policy(self, model: str | None) -> NetworkPolicy | None:
        if model is not None and model not in self._policies:
            self._policies[model] = load_network(model, "start from")
        return None if model is None else self._policies[model]

    def named_in(self, values: Values) -> dict[str, Parcel]:
        """A parcel for each setting that names something on this machine's disk."""
        named = [(name, text) for name, text in values.items() if name in _FINDERS]
        for name, text in named:
            if (name, text) not in self._packed:
                files = _FINDERS[name](text)
                self._packed[name, text] = _pack(text, files) if files else None
        return {name: parcel for name, text in named if (parcel := self._packed[name, text])}


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)


def _model_files(model: str) -> dict[str, Path]:
    if is_address(model) or not isinstance(load(model), TrainedPolicy):
        return {}
    path = user_path(model)
    if os.path.isfile(path / POLICY_FILE):  # noqa: PTH113 (Path's raises on a long name)
        path /= POLICY_FILE
    return {POLICY_FILE: path} if os.path.isfile(path) else _files_under(path)  # noqa: PTH113


def _files_under(folder: Path) -> dict[str, Path]:
    if folder.is_file():
        return {folder.name: folder}
    return {f.relative_to(folder).as_posix(): f for f in sorted(folder.rglob("*")) if f.is_file()}


_FINDERS = {
    "task": lambda text: {Path(file).name: Path(file) for file in find_suite(text).files},
    "model_path": _model_files,
    "teacher": _model_files,
    "demos": lambda source: _files_under(sources.locate(source)),
}


def _pack(text: str, files: dict[str, Path]) -> Parcel:
    if (size := sum(file.stat().st_size for file in files.values())) > MAX_BYTES:
        raise InputError(f"{text} holds {size:,} bytes, and a sweep sends at most {MAX_BYTES:,}")
    content, digest = io.BytesIO(), hashlib.sha256()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(name, data := file.read_bytes())
            digest.update(name.encode() + hashlib.sha256(data).digest())
    return Parcel(content.getvalue(), digest.hexdigest())
