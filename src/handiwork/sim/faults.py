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

_FAILURES = re.compile("arena|huge value in Q")  # the texts of `mju_warningText`
_thread = threading.local()
_pass_on = mujoco.get_mju_user_warning() or logging.getLogger(__name__).warning


class PhysicsError(HandiworkError):
    """Its message is MuJoCo's, on one line."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()).rstrip("."))


@contextmanager
def checked_physics() -> Iterator[None]:
    """Raise `PhysicsError` if the MuJoCo calls that this thread makes inside go wrong."""
    outer, failures = getattr(_thread, "failures", None), list[str]()
    _thread.failures = failures
    try:
        yield
    except mujoco.FatalError as error:
        failures.append(str(error))
    finally:
        _thread.failures = outer
    if failures:
        raise PhysicsError(failures[0])


def _warned(message: str) -> None:
    failures = getattr(_thread, "failures", None)
    if failures is not None and _FAILURES.search(message):
        failures.append(message)
    else:
        _pass_on(message)


mujoco.set_mju_user_warning(_warned)
