"""Reading a command's flags into a dataclass's fields. Tyro writes the help."""

import difflib
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from typing import Annotated, Any, NamedTuple, TypeVar, get_type_hints

import tyro

from handiwork.errors import InputError, check_choice
from handiwork.parsing import bare, item_type, read_as

Options = TypeVar("Options")
LogLevel = Annotated[str, tyro.conf.arg(metavar="LEVEL")]
PLUGIN_HELP = "--plugin MODULE first imports your own algorithm or kind of policy."

_COMMA_LISTS = ("task", "preset")  # text that can list several
_FLAG = re.compile(r"--[^=]+|-[A-Za-z][\w-]*")


class _Flag(NamedTuple):
    name: str  # of its field
    hint: Any
    switch: bool | None = None  # what --x or --no-x sets


def parse(
    options: type[Options],
    arguments: list[str],
    command: str,
    renamed: Mapping[str, str] | None = None,
) -> Options:
    if wants_help(arguments):
        about = f"{options.__doc__}\n\n{PLUGIN_HELP}"
        tyro.cli(options, args=["--help"], prog=f"handiwork {command}", description=about)
    given = read_flags([options], arguments, command, renamed)
    for field in fields(options):  # type: ignore[arg-type]
        if field.name not in given and field.default is field.default_factory is MISSING:
            raise InputError(f"{command} needs {flag_of(field.name)}")
    return options(**given)


def wants_help(arguments: list[str]) -> bool:
    return bool({"-h", "--help"} & set(arguments))


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def read_flags(
    groups: list[type], arguments: list[str], command: str, renamed: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """The fields of the dataclasses ``groups`` that the command line sets, and no defaults.

    A repeated list of words adds up. Any other flag may be repeated only with the same value.
    ``renamed`` maps other spellings of flags to ours.
    """
    flags = dict(pair for group in groups for pair in _flags(group))
    flags |= {theirs: flags[ours] for theirs, ours in (renamed or {}).items()}
    values: dict[str, Any] = {}
    typed: dict[str, str] = {}
    for spelling, flag, words in _split(arguments, flags, command):
        name, shown = flag.name, " ".join([spelling, *words])
        if flag.switch is False and words:
            raise InputError(f"{spelling} takes no value, not {words[0]!r}")
        is_switch = flag.switch is not None and not words
        value: Any = flag.switch if is_switch else read_as(spelling, flag.hint, words)
        if name in values and (earlier := values[name]) != value:
            if item_type(flag.hint) is str and None not in (earlier, value):
                value = earlier if set(value) <= set(earlier) else earlier + value
            elif name in _COMMA_LISTS and None not in (earlier, value):
                value = earlier if value in earlier.split(",") else f"{earlier},{value}"
            else:
                raise InputError(f"{typed[name]} and {shown} both set {name}; leave one out")
        values[name], typed[name] = value, shown
    return values


def _flags(group: type) -> Iterator[tuple[str, _Flag]]:
    """Each spelling of each field. That of the words without a flag is empty."""
    hints = get_type_hints(group, include_extras=True)
    for name, hint in ((field.name, hints[field.name]) for field in fields(group)):
        notes = getattr(hint, "__metadata__", ())
        if any(note is tyro.conf.Positional for note in notes):
            yield "", _Flag(name, hint)
        elif bare(hint)[0] is bool:
            yield flag_of(name), _Flag(name, hint, True)
            yield flag_of(f"no_{name}"), _Flag(name, hint, False)
        else:
            yield flag_of(name), _Flag(name, hint)


def _split(
    arguments: list[str], flags: dict[str, _Flag], command: str
) -> list[tuple[str, _Flag, list[str]]]:
    """Each flag that was typed, with its words."""
    found: list[tuple[str, _Flag, list[str]]] = []
    loose: list[str] = []
    words, room = loose, 0  # the last flag's words, and how many more it can take
    for index, word in enumerate(arguments):
        spelling, equals, value = word.partition("=")
        if word == "--":
            loose += arguments[index + 1 :]
            break
        if _FLAG.fullmatch(spelling):
            if (flag := flags.get(spelling := spelling.replace("_", "-"))) is None:
                nearest = "".join(difflib.get_close_matches(spelling[:100], flags, n=1))
                raise InputError(
                    f"unknown flag {spelling[:100]}{f' (is it {nearest}?)' * bool(nearest)}; "
                    f"`handiwork {command} --help` lists the flags"
                )
            found.append((spelling, flag, words := [value] * bool(equals)))
            takes_all = item_type(flag.hint) or "" not in flags
            room = len(arguments) if takes_all else flag.switch is None and not equals
        else:
            (words if room > 0 else loose).append(word)
            room -= 1
    if "" in flags:
        found.append((flags[""].name, flags[""], loose))
    elif loose:
        raise InputError(f"{loose[0]!r} follows no flag; `handiwork {command} --help` lists them")
    return found


def set_log_level(level: str) -> None:
    levels = ("debug", "info", "warning", "error", "critical")
    logging.getLogger("handiwork").setLevel(check_choice("log_level", level, levels).upper())
