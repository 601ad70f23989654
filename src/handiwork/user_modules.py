"""Importing a module that the user names, which may lie in the working folder."""

import sys
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType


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
