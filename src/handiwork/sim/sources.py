"""Whether the package's files are still those that this process imported."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path


@cache
def files_of(folder: Path) -> tuple[Path, ...]:
    return tuple(file for file in _AT_IMPORT if file.parent == folder)


def unedited(files: Iterable[Path]) -> bool:
    return all(_stamp(file) == _AT_IMPORT.get(file) for file in files)


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


_AT_IMPORT = {file: _stamp(file) for file in sorted(Path(__file__).parents[1].rglob("*.py"))}
