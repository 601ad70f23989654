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
OUR_VECTOR_ENTRY_POINT = "handiwork.sim.factory:make_vector"


def is_ours(spec: EnvSpec) -> bool:
    return spec.entry_point == OUR_ENTRY_POINT or spec.vector_entry_point == OUR_VECTOR_ENTRY_POINT


def register_ours(name: str, task: str, steps: int | None, single: bool = True) -> None:
    """Let ``gymnasium.make_vec`` find ``task``, and ``gymnasium.make`` a ``single`` one."""
    gymnasium.register(
        name,
        OUR_ENTRY_POINT if single else None,
        vector_entry_point=OUR_VECTOR_ENTRY_POINT,
        max_episode_steps=steps,
        kwargs={"task": task},
    )


def registered_ids() -> list[str]:
    """Others' environments, with each one's versions in rising order."""
    specs = (spec for spec in gymnasium.registry.values() if not is_ours(spec))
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
