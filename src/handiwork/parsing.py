"""Reading a setting's value from the words that a user typed."""

import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from handiwork.errors import InputError, check_choice

_SUFFIXES = {"k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_MAX_DIGITS = 100


def read_whole(name: str, text: str) -> int | float:
    """Read 2000000, 2e6, 2M, 500k, 1,000 or 1_000. The setting's own check refuses 2.5 or NaN."""
    word = text.strip().lower()
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}(\.\d{3})+", word):
        raise InputError(
            f"{name} is a whole number, and the point in {word} could mark thousands or decimals; "
            f"write {word.replace('.', '')} or {word.partition('.')[0]}"
        )
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+[kmgb]?", word):
        word = word.replace(",", "")
    if len(word) <= _MAX_DIGITS:
        if scaled := re.fullmatch(r"([+-]?\d+(?:\.\d+)?)([kmgb])", word):
            exact = Decimal(scaled[1]) * _SUFFIXES[scaled[2]]
            return int(exact) if exact == int(exact) else float(exact)
        with suppress(ValueError):
            return int(word)
        with suppress(ValueError):
            return int(number) if (number := float(word)).is_integer() else number
    raise InputError(
        f"{name} must be a whole number, such as 500, 1,000, 2e6 or 2M, not {reprlib.repr(text)}"
    )


def read_real(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"{name} must be a number, such as 0.99 or 3e-4, not {reprlib.repr(text)}"
        ) from None


def split_numbers(name: str, text: str) -> list[str]:
    """The items of ``64,64``, ``64 64`` or ``[64, 64]``."""
    if thousands := re.search(r"(?<![\d.])\d{1,3},0\d\d(?![\d.])", text):
        raise InputError(
            f"commas separate the values of {name}, so {thousands[0]} would be two; write "
            f"{thousands[0].replace(',', '')}"
        )
    return re.findall(r"[^,\s]+", text.strip().strip("[]()"))


def bare(hint: Any) -> tuple[Any, bool]:
    """A field's type without its notes and ``| None``, and whether it had the latter."""
    if get_origin(hint) is Annotated:
        return bare(get_args(hint)[0])
    if get_origin(hint) not in (Union, UnionType):
        return hint, False
    return bare(next(k for k in get_args(hint) if k is not NoneType))[0], NoneType in get_args(hint)


def item_type(hint: Any) -> Any:
    """The type of a list-valued field's items, or None for any other field."""
    kind = bare(hint)[0]
    return get_args(kind)[0] if get_origin(kind) in (tuple, list) else None


def read_as(name: str, hint: Any, words: Sequence[str]) -> Any:
    """The value that ``words`` give a field of the type ``hint``."""
    kind, optional = bare(hint)
    if optional and len(words) == 1 and words[0] in ("None", "None" if kind is str else "none"):
        return None
    if item := item_type(kind):
        items = split_numbers(name, " ".join(words)) if item in (int, float) else words
        return tuple(read_as(name, item, [word]) for word in items)
    if len(words) != 1:
        given = f"one value, not {reprlib.repr(' '.join(words))}" if words else "a value"
        raise InputError(f"{name} takes {given}")
    if kind is bool:
        return check_choice(name, words[0], ("true", "false")) == "true"
    if get_origin(kind) is Literal:
        choices = {str(choice): choice for choice in get_args(kind)}
        return choices[check_choice(name, words[0], tuple(choices))]
    if kind in (int, float):
        return (read_whole if kind is int else read_real)(name, words[0])
    return words[0]
