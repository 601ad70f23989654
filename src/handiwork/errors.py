"""The errors that users are meant to read, and checks of single values that raise them."""

import difflib
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Integral, Real

MAX_SEED = 2**32 - 2  # NumPy's limit, less the one that ML1 adds for its held-out goals


class HandiworkError(Exception):
    """A failure with a message for the user, such as a diverged simulation. Exit status 1."""


class InputError(HandiworkError, ValueError):
    """A bad name, value or file. Exit status 2."""


def check_integer(name: str, value: object, low: int, high: int) -> int:
    """Return ``value`` as an int within ``[low, high]``; whole floats such as 2e6 pass."""
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool) or not low <= value <= high:  # type: ignore[operator]
        raise InputError(
            f"{name} must be a whole number from {low:,} to {high:,}, not {_shown(value)}"
        )
    return int(value)  # type: ignore[call-overload]


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, above: bool = False
) -> float:
    """Return ``value`` as a finite float within ``[low, high]``; ``above`` excludes ``low``."""
    number = math.nan
    if isinstance(value, Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            number = float(value)
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
        floor = f"above {low:g}" if above else f"at least {low:g}"
        ceiling = f" and at most {high:g}" if math.isfinite(high) else ""
        raise InputError(f"{name} must be a number {floor}{ceiling}, not {_shown(value)}")
    return number


def check_choice(name: str, value: object, choices: Sequence[str]) -> str:
    """Return the one of ``choices`` that ``value`` names, in any letter case, with _ or -."""
    choice = str(value).strip().lower().replace("_", "-")
    known = {name.lower().replace("_", "-"): name for name in choices}
    if choice not in known:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return known[choice]


def check_names(given: Iterable[str], names: Sequence[str]) -> None:
    """Refuse a setting that is not one of ``names``."""
    for name in given:
        if name not in names:
            nearest = difflib.get_close_matches(name[:100], names, n=1)
            hint = f" (is it {nearest[0]}?)" if nearest else ""
            raise InputError(f"unknown setting {name!r}{hint}; choose from {', '.join(names)}")


def _shown(value: object) -> str:
    return f"the text {value!r}" if isinstance(value, str) else repr(value)
