"""Files as data: atomic writes, and arrays with a JSON header in one safetensors file."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from handiwork import upgrades
from handiwork.errors import HandiworkError, InputError

Arrays = dict[str, NDArray[Any]]
Tree = dict[str, Any]  # of arrays, JSON values and other trees

DRAFT_PREFIX = ".draft-"  # names what is still being written
LOCK_FILE = ".lock"
_temporary: list[Any] = []
_NAME = re.compile(r"[\w.]{2,}:.*|(\w[\w.-]*/)?[\w.-]+-v\d+")  # with a scheme, or a Gymnasium id


class WriteError(HandiworkError, OSError):
    def __str__(self) -> str:
        return f"cannot write {self.filename}: {self.strerror}"


class NewerFormatError(InputError):
    """A later release wrote the file."""


def check_version(path: Path, kind: str, version: int) -> None:
    if version > (newest := upgrades.VERSIONS.get(kind, 1)):
        raise NewerFormatError(
            f"{path} has {kind} format {version}, and this release reads up to {newest}; "
            "upgrade handiwork"
        )


def user_path(path: str | os.PathLike[str]) -> Path:
    """``path`` with a leading ``~`` expanded."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on an unknown user)


def without_folders(text: str) -> str:
    """A path, or a list of tasks, with base names alone: for whatever users pass on to others.

    Names such as ``zoo:mt50``, ``minari:D4RL/door/human-v2`` and ``ALE/Pong-v5`` stay whole.
    """
    ends = r"(?<=\.py)[,@]|(?<=-v3)[,@]|(?<=\.toml)@|(?<=^\w\w\d\d)@"  # of a task, or a suite
    parts = re.split(f"({ends})", text, flags=re.IGNORECASE)
    return "".join(p if _NAME.fullmatch(p) else PureWindowsPath(p).name or p for p in parts)


def temporary_folder() -> Path:
    """A new folder, for an object that was given in place of a file. It goes with the process."""
    _temporary.append(tempfile.TemporaryDirectory(prefix="handiwork-"))
    return Path(_temporary[-1].name)


def read_text(path: Path, max_bytes: int) -> str:
    """A file that a user wrote."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{path} is over the limit of {max_bytes:,} bytes")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def write_atomically(path: Path, content: bytes) -> None:
    """Give ``path`` its whole new content or leave it as it was, whoever else is writing it."""
    with _replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """An empty draft with the same suffix, which replaces ``path`` if the block succeeds."""
    with _replacing(path) as draft:
        try:
            if path.is_dir():
                raise InputError(f"{path} is a folder; name a file")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch()
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        yield draft


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    draft = path.parent / f"{DRAFT_PREFIX}{uuid.uuid4().hex}{path.suffix}"
    try:
        with writing(path):
            yield draft
            _sync(draft)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name ``path`` in a failed write, whose own error names a draft or nothing."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and DRAFT_PREFIX not in str(error.filename):
            raise
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from None


def _sync(file: Path) -> None:
    """Put the content on the disk. A full disk may show only now."""
    with file.open("ab") as opened:
        os.fsync(opened.fileno())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A draft, which becomes the new or empty folder ``path`` if the block succeeds."""
    try:
        if (existed := path.exists()) and any(path.iterdir()):
            raise InputError(f"{path} is not empty; name a new folder")
        # A folder that is there stays, since it may be a mount or a shell's working directory.
        draft = (path if existed else path.parent) / f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
        draft.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror}") from None
    try:
        with writing(path):
            yield draft
            for file in filter(Path.is_file, draft.rglob("*")):
                _sync(file)
            if existed:
                for entry in list(draft.iterdir()):
                    entry.rename(path / entry.name)
            else:
                draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def locked(path: Path, kind: str) -> Iterator[None]:
    """Make and lock a folder. The system lifts the lock when a process dies, however it does."""
    from filelock import FileLock, Timeout  # which acting and a submission do without

    lock = FileLock(path / LOCK_FILE, timeout=0.2)  # `is_locked` takes it for a moment
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is in use by a {kind} that is still going") from None
    except OSError as error:
        raise unusable(path, kind, error) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Whether a living process holds `locked` on the folder."""
    from filelock import FileLock, Timeout

    with suppress(OSError):
        try:
            if (path / LOCK_FILE).exists():
                with FileLock(path / LOCK_FILE, blocking=False):
                    pass
        except Timeout:
            return True
    return False


def unusable(path: Path, kind: str, error: OSError) -> InputError:
    return InputError(f"cannot use {path} as a {kind} folder: {error.strerror}")


def grouped(groups: Mapping[str, Arrays]) -> Arrays:
    """Each group's arrays, under ``GROUP/NAME``."""
    return {f"{group}/{name}": a for group, own in groups.items() for name, a in own.items()}


def under(group: str, arrays: Arrays) -> Arrays:
    """One group of what `grouped` gave."""
    prefix = f"{group}/"
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def arrays_digest(arrays: Arrays) -> str:
    """A hash of the values, in the order of their names. Checkpoints store it, so it is fixed."""
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def save_arrays(file: str | Path, kind: str, header: Mapping[str, Any], arrays: Arrays) -> None:
    """Write a file of the given ``kind`` in its current version, with a checksum."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({"kind": kind, "version": upgrades.VERSIONS.get(kind, 1), **header})
    # The checksum is an array: a second metadata entry would be written in a random order.
    arrays["sha256"] = _checksum(text, arrays)
    path = user_path(file)
    with suppress(OSError):  # the write then fails, and says why
        path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, safetensors.numpy.save(arrays, {"handiwork": text}))


def load_arrays(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """Read any release's file as the current version. Refuse a damaged, foreign or newer one."""
    foreign = InputError(f"{path} is not a handiwork {kind} file")
    try:
        with safetensors.safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            if "handiwork" not in metadata:
                raise foreign
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not a handiwork {kind} file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not np.array_equal(arrays.pop("sha256", ()), _checksum(metadata["handiwork"], arrays)):
        raise InputError(f"{path} is damaged: its content does not match its checksum")
    header = json.loads(metadata["handiwork"])
    if header["kind"] != kind:
        raise foreign
    check_version(path, kind, header["version"])
    return upgrades.array_file(header, arrays)


def _checksum(text: str, arrays: Arrays) -> NDArray[np.uint8]:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return np.frombuffer(digest.digest(), np.uint8)


def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    """Fields as they were before JSON made lists of their tuples."""
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
