"""Finding the function that ``FILE.py:NAME`` or ``package.module:NAME`` names. This runs code."""

import inspect
import os
import re
import sys
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.user_modules import import_named, search_last, users_traceback

_DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_REFERENCE = re.compile(rf"(?!zoo:)(?P<source>.+\.py|{_DOTTED}):(?P<name>{_DOTTED})", re.IGNORECASE)


def reference(model: object) -> tuple[str, str] | None:
    """The file or module, and the name in it. A `Path`, or a file that exists, is never code."""
    if not isinstance(model, str) or os.path.lexists(user_path(model)):
        return None
    match = _REFERENCE.fullmatch(model.strip())
    return match and (match["source"], match["name"])


def is_file(source: str) -> bool:
    return source.lower().endswith(".py")


def find_function(source: str, name: str) -> Any:
    if is_file(source) and not os.path.isfile(user_path(source)):  # noqa: PTH113 (a long name)
        raise InputError(f"there is no file at {user_path(source)}, to take {name} from")
    try:
        found = module = _run(user_path(source)) if is_file(source) else import_named(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise InputError(
                f"there is no model at {source}:{name}, and no module {error.name}; a function is "
                "FILE.py:NAME or package.module:NAME"
            ) from None
        raise InputError(f"cannot load {source}:\n{users_traceback(error)}") from error
    for part in name.split("."):
        if not hasattr(found, part):
            names = ", ".join(_candidates(module)[:20]) or "none"
            raise InputError(f"{source} has no {name}; its functions and objects with act: {names}")
        found = getattr(found, part)
    return found


def _run(path: Path) -> ModuleType:
    """Each load runs the file anew, under a name that shadows no library."""
    path = path.absolute()
    module = ModuleType(f"handiwork_model_{sha256(bytes(path)).hexdigest()[:10]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    search_last(path.parent)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _candidates(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if (inspect.isfunction(value) and value.__module__ == module.__name__)
        or (hasattr(type(value), "act"))
    ]
