"""Whether a window can open."""

import os
import sys

from handiwork.errors import InputError


def check_display(setting: str) -> None:
    """GLFW ends the process when it finds no display."""
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError(f"{setting} needs a display, and none is set; leave it out")
