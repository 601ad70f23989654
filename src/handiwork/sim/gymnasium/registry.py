"""Looking up what a user typed in Gymnasium's registry."""

import re
from contextlib import redirect_stderr
from importlib import import_module
from io import StringIO

import gymnasium
from gymnasium.envs.registration import EnvSpec

from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.user_modules import import_named

OUR_ENTRY_POINT = "handiwork.sim.single:TaskEnv"


def registered_ids() -> list[str]:
    """Others' environments, with each one's versions in rising order."""
    specs = (spec for spec in gymnasium.registry.values() if spec.entry_point != OUR_ENTRY_POINT)
    return [spec.id for spec in sorted(specs, key=lambda spec: spec.version or 0)]


def find_spec(text: str) -> EnvSpec | None:
    """The environment that ``ID`` or ``MODULE:ID`` names; with no version, its newest."""
    module, _, name = (part.strip() for part in text.rpartition(":"))
    if re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", module):
        try:
            import_named(module)  # as `gymnasium.make` does: the module registers the id
        except ImportError as error:
            raise InputError(f"cannot import {module}, for the task {text!r}: {error}") from None
    elif module:
        return None
    if _plain(name).startswith("antmaze"):
        require("maze", name)
        with redirect_stderr(StringIO()):  # a notice about its other environments
            import_module("gymnasium_robotics")
    ids = registered_ids()
    if name not in ids:
        known = {_plain(re.sub(r"-v\d+$", "", id_)): id_ for id_ in ids}
        name = (known | {_plain(id_): id_ for id_ in ids}).get(_plain(name), "")
    return gymnasium.registry.get(name)


def _plain(name: str) -> str:
    return name.lower().replace("_", "-")
