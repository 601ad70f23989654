"""MuJoCo's errors, and its warnings that the physics went wrong, as exceptions.

Left to itself, MuJoCo appends a warning to ``MUJOCO_LOG.TXT`` in the working folder and goes on:
without the contacts that it had no room for, or from a reset state where it diverged.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import mujoco

from handiwork.errors import HandiworkError

_SPOILING = re.compile("arena|huge value in Q")  # the texts of `mju_warningText`
_thread = threading.local()
_pass_on = mujoco.get_mju_user_warning() or logging.getLogger(__name__).warning


class PhysicsError(HandiworkError):
    """Its message is MuJoCo's, on one line."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()).rstrip("."))


@contextmanager
def sound_physics() -> Iterator[None]:
    """Raise `PhysicsError` if the MuJoCo calls that this thread makes inside go wrong."""
    outer, spoiled = getattr(_thread, "spoiled", None), list[str]()
    _thread.spoiled = spoiled
    try:
        yield
    except mujoco.FatalError as error:
        spoiled.append(str(error))
    finally:
        _thread.spoiled = outer
    if spoiled:
        raise PhysicsError(spoiled[0])


def _warned(message: str) -> None:
    spoiled = getattr(_thread, "spoiled", None)
    if spoiled is not None and _SPOILING.search(message):
        spoiled.append(message)
    else:
        _pass_on(message)


mujoco.set_mju_user_warning(_warned)
