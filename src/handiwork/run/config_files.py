"""Settings in TOML: a user's file, a preset, and the ``config.toml`` of a run folder.

All three hold a run's settings at the top and an algorithm's in a table of its name.
"""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, get_type_hints

import tomli_w

from handiwork import registry, upgrades
from handiwork.errors import InputError, check_choice, check_integer, check_names, check_number
from handiwork.files import check_version, user_path
from handiwork.learn.algorithm import AlgoConfig
from handiwork.parsing import bare, read_whole
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import Suite

BUDGET = ("steps", "minutes")
_MAX_BYTES = 2**20
_MAX_DEPTH = 16  # of a dotted key, and of brackets; tomllib's memory grows with the square
_TEXTS = re.compile(  # strings and comments, in which no mark nests anything
    r'"""(?:\\.|[^\\])*?(?:"{3,5}|\Z)|"(?:\\.|[^"\\\n])*"?|'
    r"\'{3}.*?(?:\'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*",
    re.DOTALL,
)
_NO_SETTINGS = (
    "taught",
    "digests",
    "changes",
    "defaults",
)  # parts of a run's own file, and of fast.toml

Values = dict[str, Any]  # by name: "task", and fields of `RunSettings` or of an algorithm's config


class _Decimal(float):
    """A number with the text that it was written as, since 100.000 steps may mean 100,000."""

    def __init__(self, text: str) -> None:
        self.text = text


def to_toml(values: Values) -> bytes:
    return tomli_w.dumps(
        {"format_version": upgrades.VERSIONS["run"], **_without_nulls(values)}
    ).encode()


def preset_names(algorithm: str) -> tuple[str, ...]:
    return tuple(
        sorted(path.stem for path in registry.algorithm(algorithm).presets().glob("*.toml"))
    )


def read_preset(name: str, algorithm: str) -> Values:
    """``name`` may list several, with + or commas between them. Later ones win."""
    choices = preset_names(algorithm)
    parts = re.findall(r"[^,+\s]+", str(name)) or [name]
    names = [check_choice(f"the preset for {algorithm}", part, choices) for part in parts]
    folder = registry.algorithm(algorithm).presets()
    return overlay(*(read(folder / f"{one}.toml", algorithm) for one in names))


def read(file: str | os.PathLike[str], algorithm: str) -> Values:
    """The file's settings for ``algorithm``, flat, over those of the ``preset`` that it names.

    Tables for other algorithms are passed over.
    """
    path = user_path(file)
    values: Values = {}
    algorithms = registry.algorithm_names()
    for key, value in parse(path).items():
        if (name := normal_name(key)) in _NO_SETTINGS:
            continue
        if name in algorithms and not isinstance(value, dict):
            raise InputError(f"{path}: {key} must be a table, as in [{name}]")
        if name == algorithm or name not in algorithms:
            for inner, item in (value if name == algorithm else {key: value}).items():
                if normal_name(inner) in values:
                    raise InputError(f"{path} sets {normal_name(inner)} twice")
                values[normal_name(inner)] = or_none(item)
    version = values.pop("format_version", upgrades.VERSIONS["run"])
    check_version(
        path, "run", version := check_integer(f"{path}: format_version", version, 1, 10**6)
    )
    if (theirs := str(values.pop("algorithm", algorithm)).lower()) != algorithm:
        raise InputError(f"{path} is for the algorithm {theirs}, not {algorithm}")
    known = fields(registry.algorithm(algorithm)) if algorithm in algorithms else ()
    values = upgrades.run_settings(values, version, algorithm, {field.name for field in known})
    preset = values.pop("preset", None)
    return values if preset is None else overlay(read_preset(preset, algorithm), values)


def read_stored(file: Path) -> Values:
    """A run's own settings, flat, with its ``algorithm``."""
    stored = parse(file)
    if not isinstance(stored.get(algorithm := str(stored.get("algorithm"))), dict):  # a user's own
        algorithm = check_choice(f"{file}: algorithm", algorithm, registry.algorithm_names())
    return {"algorithm": algorithm} | read(file, algorithm)


def overlay(*layers: Values) -> Values:
    """Later layers win. One that sets steps or minutes replaces the whole budget."""
    values: Values = {}
    for layer in layers:
        values |= (dict.fromkeys(BUDGET) if layer.keys() & BUDGET else {}) | layer
    return values


def build(algorithm: str, values: Values, suite: Suite) -> tuple[RunSettings, AlgoConfig]:
    """Check the values. ``{per_task = N}`` stands for N times the number of tasks."""
    kind = registry.algorithm(algorithm)
    run, own = ({field.name: None for field in fields(cls)} for cls in (RunSettings, kind))
    check_names(values, ("task", *run, *own))
    numbers = {
        name: check_number(name, value["per_task"], 0.0) * len(suite.tasks)
        for name, value in values.items()
        if isinstance(value, dict) and value.keys() == {"per_task"}
    }
    values = values | numbers
    hints = get_type_hints(RunSettings) | get_type_hints(kind)
    for name, value in values.items():
        if isinstance(value, _Decimal) and bare(hints.get(name))[0] is int:
            read_whole(name, value.text)
    return (
        RunSettings(**{name: values[name] for name in run if name in values}),
        kind(**{name: values[name] for name in own if name in values}),
    )


def parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES:,} bytes, too large for settings")
        return _loads(content.decode("utf-8-sig"), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _loads(text: str, name: str) -> dict[str, Any]:
    marks = _TEXTS.sub("_", text)
    brackets = accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[\[\]{}]", marks))
    dots = (key.count(".") + 1 for key in re.split(r"[\n=,]", marks))
    if any(depth > _MAX_DEPTH for depth in chain(brackets, dots)):
        raise InputError(f"{name} nests keys or lists more than {_MAX_DEPTH} deep")
    return tomllib.loads(text, parse_float=_Decimal)


def normal_name(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def as_text(value: Any) -> str:
    """A setting as its flag takes it."""
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def read_value(text: str) -> Any:
    """A number, a truth value or a list of those; anything else is text."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(text)
    if text.strip().lower() in ("true", "false") or text.lstrip().startswith("["):
        with suppress(tomllib.TOMLDecodeError):
            return _loads(f"value = {text.lower()}", "a value")["value"]
    return text.strip()


def or_none(value: Any) -> Any:
    return None if str(value).lower() == "none" else value


def _without_nulls(value: Any) -> Any:
    """TOML has no null, and leaving a key out would mean its default: write "None"."""
    if isinstance(value, Mapping):
        return {key: _without_nulls(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_nulls, value))
    return "None" if value is None else value
