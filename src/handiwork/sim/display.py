"""Whether a window can open."""

import os
import sys

from handiwork.errors import InputError


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"))


def check_display(setting: str) -> None:
    """GLFW ends the process when it finds no display."""
    if not has_display():
        raise InputError(f"{setting} needs a display, and none is set; leave it out")
