"""Refusing a flag that would have no effect."""

from collections.abc import Container, Iterable

from handiwork.cli.flags import flag_of
from handiwork.errors import InputError


def refuse(names: Iterable[str], given: Container[str], reason: str) -> None:
    """``given`` names what the command line sets, even to its default."""
    if flags := [flag_of(name) for name in names if name in given]:
        raise InputError(f"{reason}; leave {' and '.join(flags)} out")
