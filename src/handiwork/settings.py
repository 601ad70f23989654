"""Frozen dataclasses of settings, whose fields carry their own valid values."""

import math
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, get_args, get_type_hints

from handiwork.errors import InputError, check_choice, check_integer, check_number


class Rule(ABC):
    """Goes in a field's ``Annotated`` type. None passes too where the type allows it."""

    @abstractmethod
    def check(self, name: str, value: Any) -> Any:
        """Return ``value`` in its normal form, or raise an `InputError` that names the field."""


@dataclass(frozen=True)
class Whole(Rule):
    low: int
    high: int

    def check(self, name: str, value: Any) -> int:
        return check_integer(name, value, self.low, self.high)


@dataclass(frozen=True)
class Between(Rule):
    low: float
    high: float

    def check(self, name: str, value: Any) -> float:
        return check_number(name, value, self.low, self.high)


@dataclass(frozen=True)
class Positive(Rule):
    high: float = math.inf

    def check(self, name: str, value: Any) -> float:
        return check_number(name, value, 0.0, self.high, above=True)


@dataclass(frozen=True)
class OneOf(Rule):
    choices: tuple[str, ...]

    def check(self, name: str, value: Any) -> str:
        return check_choice(name, value, self.choices)


@dataclass(frozen=True)
class Location(Rule):
    def check(self, name: str, value: Any) -> str:
        if not isinstance(value, str | os.PathLike) or not str(value).strip() or "\0" in str(value):
            raise InputError(f"{name} must be a path, not {value!r}")
        return os.fspath(value)


@dataclass(frozen=True)
class Widths(Rule):
    def check(self, name: str, value: Any) -> tuple[int, ...]:
        if not isinstance(value, tuple | list) or not 1 <= len(value) <= 8:
            raise InputError(f"{name} must list 1 to 8 widths, not {value!r}")
        return tuple(check_integer(name, width, 1, 8192) for width in value)


@dataclass(frozen=True)
class Point(Rule):
    """Metres along x, y and z, of which the last may be left out if ``shortest`` is 2."""

    shortest: int = 3

    def check(self, name: str, value: Any) -> tuple[float, ...]:
        numbers = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(numbers, tuple | list) or not self.shortest <= len(numbers) <= 3:
            raise InputError(f"{name} must be a position such as (0, 0.6, 0.2), not {value!r}")
        return tuple(check_number(name, number, -100.0, 100.0) for number in numbers)


@dataclass(frozen=True)
class Settings:
    """Checks every field when it is built."""

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self), include_extras=True)
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            hint = hints[name]
            kind, *notes = get_args(hint) if hasattr(hint, "__metadata__") else (hint,)
            kinds = get_args(kind) or (kind,)
            if value is None and type(None) in kinds:
                continue
            if rule := next((note for note in notes if isinstance(note, Rule)), None):
                object.__setattr__(self, name, rule.check(name, value))
            elif kind in (int, float):  # in a user's own config
                check: Any = check_integer if kind is int else check_number
                object.__setattr__(self, name, check(name, value, -(10**18), 10**18))
            elif {bool, str} & set(kinds) and not isinstance(value, kinds):
                wanted = "true or false" if bool in kinds else "text"
                raise InputError(f"{name} must be {wanted}, not {value!r}")
