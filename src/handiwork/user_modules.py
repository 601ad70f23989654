"""Importing a module that the user names, which may lie in the working folder."""

import sys
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType


def import_named(module: str) -> ModuleType:
    """Import ``module`` from Python's path, or else from the working folder.

    That folder then joins the path, for the module's own imports and for worker processes. It
    comes last, so none of its files can shadow a library.
    """
    top, here = module.partition(".")[0], str(Path.cwd())
    invalidate_caches()
    if top and top not in sys.modules and not find_spec(top) and PathFinder.find_spec(top, [here]):
        sys.path.append(here)
    return import_module(module)
