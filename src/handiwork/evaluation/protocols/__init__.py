"""Evaluation protocols: how episodes start and end, and what a user's policy is shown."""

import os
import tomllib
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from handiwork.data.prompts import SOURCES
from handiwork.errors import MAX_SEED, InputError, check_integer, check_names
from handiwork.files import check_version, read_text, user_path
from handiwork.settings import OneOf, Settings, Whole
from handiwork.sim.cameras.stock_camera import StockCamera
from handiwork.sim.suites import EPISODE_STEPS, OBSERVATION_SIZE, OFFICIAL_GOAL_SEED, OFFICIAL_GOALS

MAX_EPISODES = 100_000
NAMES = ("official", "lerobot", "evo1", "rlinf")
_MAX_BYTES = 10_000


@dataclass(frozen=True)
class Protocol(Settings):
    """A protocol's file. ``official.toml`` explains each setting."""

    name: str = "official"  # a built-in one's, or that of the user's file with its suffix
    episodes: Annotated[int, Whole(1, MAX_EPISODES)] = OFFICIAL_GOALS
    max_steps: Annotated[int, Whole(1, EPISODE_STEPS)] = EPISODE_STEPS
    settling_steps: Annotated[int, Whole(0, EPISODE_STEPS - 1)] = 0
    goals: Annotated[str, OneOf(("ordered", "sampled", "fresh"))] = "ordered"
    goal_seed: Annotated[int, Whole(0, MAX_SEED)] = OFFICIAL_GOAL_SEED
    state_values: Annotated[int, Whole(0, OBSERVATION_SIZE)] = OBSERVATION_SIZE
    actions_per_query: Annotated[int | None, Whole(1, EPISODE_STEPS)] = None
    prompts: Annotated[str, OneOf(SOURCES)] = SOURCES[0]
    camera: StockCamera | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_steps + self.settling_steps > EPISODE_STEPS:
            raise InputError(
                f"Meta-World ends an episode after {EPISODE_STEPS} steps, so with settling_steps = "
                f"{self.settling_steps}, max_steps can be {EPISODE_STEPS - self.settling_steps}"
            )

    @property
    def official(self) -> bool:
        return self.name == "official"

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Protocol":
        if (camera := values.get("camera")) is None:
            return cls(**values)
        if not isinstance(camera, dict):
            raise InputError('camera must be a table, as in [camera] and then name = "corner2"')
        check_names(camera, [field.name for field in fields(StockCamera)])
        values = values | {"camera": StockCamera(**camera)}
        return cls(**values)


ProtocolLike = Protocol | str | os.PathLike[str]


def load_protocol(protocol: ProtocolLike) -> Protocol:
    """One of `NAMES`, or a ``.toml`` file."""
    if isinstance(protocol, Protocol):
        return protocol
    text = str(protocol).strip()
    if text.lower().endswith(".toml"):
        return _read(user_path(text), user_path(text).name)
    if (name := text.lower().replace("-", "").replace("_", "")) not in NAMES:
        raise InputError(f"protocol must be {', '.join(NAMES)} or a FILE.toml, not {protocol!r}")
    return _built_in(name)


def protocol_file(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.toml")


@cache
def _built_in(name: str) -> Protocol:
    return _read(protocol_file(name), name)


def _read(path: Path, name: str) -> Protocol:
    try:
        values = tomllib.loads(read_text(path, _MAX_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if not values:
        raise InputError(f"{path} sets nothing; begin with a copy of {protocol_file('lerobot')}")
    version = check_integer(f"{path}: format_version", values.pop("format_version", 1), 1, 10**6)
    check_version(path, "protocol", version)
    try:
        check_names(values, [field.name for field in fields(Protocol)][1:])
        return Protocol.from_values(values | {"name": name})
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
