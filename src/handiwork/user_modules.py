"""Importing a module that the user names, which may lie in the working folder."""

import importlib
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_INSTALLED = (
    *(sysconfig.get_path("stdlib"), str(Path(__file__).parent)),
    *(*site.getsitepackages(), site.getusersitepackages()),
)
plugins: list[str] = []  # the modules that this command has named, which a sweep sends out


def import_named(module: str) -> ModuleType:
    """Import ``module`` from Python's path, or else from the working folder."""
    top = module.partition(".")[0]
    invalidate_caches()
    unknown = top and top not in sys.modules and not find_spec(top)
    if unknown and PathFinder.find_spec(top, [str(Path.cwd())]):
        search_last(Path.cwd())
    return import_module(module)


def search_last(folder: Path) -> None:
    """Put the folder of a user's code on the path, for its own imports and for worker processes.

    It comes last, so none of its files can shadow a library.
    """
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def is_users(file: str | Path) -> bool:
    """Whether a file is outside Python, its installed packages and handiwork."""
    return not any(map(Path(file).is_relative_to, _INSTALLED)) and not str(file).startswith("<")


def users_line(error: BaseException) -> str | None:
    """The innermost place in the user's own code that ``error`` passed through."""
    places = [(at.filename, at.lineno) for at in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    return next((f"{file}, line {line}" for file, line in places[::-1] if is_users(file)), None)


def users_traceback(error: BaseException) -> str:
    """As Python prints it, from the first call that leaves handiwork and Python's importer."""
    place, ours = error.__traceback__, (str(Path(__file__).parent), "<frozen importlib")
    while place and place.tb_frame.f_code.co_filename.startswith((*ours, importlib.__file__)):
        place = place.tb_next
    return "".join(traceback.format_exception(type(error), error, place)).rstrip()


def defined_at(function: Callable[..., object]) -> str:
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"
