"""The algorithms. Configs import no JAX; a learner is imported when a run begins."""

import re

from handiwork.algos.imitation.config import BCConfig, CameraConfig, DAggerConfig
from handiwork.algos.interface import AlgoConfig
from handiwork.algos.inverse.config import HyPEConfig, HyPERConfig
from handiwork.algos.meta.config import MAMLConfig, PEARLConfig, RL2Config
from handiwork.algos.ppo.config import PPOConfig
from handiwork.algos.sac.config import SACConfig
from handiwork.algos.skills.config import SkillsConfig
from handiwork.algos.skills.master_config import MasterConfig
from handiwork.errors import InputError
from handiwork.user_modules import import_named

ALGORITHMS: dict[str, type[AlgoConfig]] = {
    config.name: config
    for config in (
        *(PPOConfig, SACConfig),
        *(BCConfig, DAggerConfig, CameraConfig),
        *(HyPEConfig, HyPERConfig),
        *(RL2Config, MAMLConfig, PEARLConfig),
        *(SkillsConfig, MasterConfig),
    )
}
_BUILT_IN = dict(ALGORITHMS)


def register(kind: type[AlgoConfig]) -> str:
    """Let the files of runs be read as a user's own algorithm, and return its name."""
    name = str(getattr(kind, "name", ""))
    taken = not issubclass(kind, _BUILT_IN.get(name, kind))
    if taken or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise InputError(
            f"{kind.__name__} needs a name of its own, in lower-case letters, digits and _, "
            f"not {name!r}"
        )
    ALGORITHMS[name] = kind
    return name


def imported(text: str) -> type[AlgoConfig]:
    """The config that ``MODULE:CLASS`` names."""
    module, _, name = text.strip().partition(":")
    try:
        kind = getattr(import_named(module), name, None)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(f"cannot import {module}: {error}; is it in this folder?") from None
    if not isinstance(kind, type) or not issubclass(kind, AlgoConfig):
        raise InputError(f"{text} is no subclass of handiwork.learners.AlgoConfig")
    return kind
