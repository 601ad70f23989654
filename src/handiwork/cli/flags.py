"""Reading a command's flags into a dataclass."""

import logging
from typing import Annotated, Any, TypeVar

import tyro

from handiwork.errors import check_choice

Options = TypeVar("Options")
FIGURE_FORMATS = ("svg", "png", "pdf")
LogLevel = Annotated[str, tyro.conf.arg(metavar="LEVEL")]

REGISTRY = tyro.constructors.ConstructorRegistry()


def parse(options: type[Options], arguments: list[str], command: str) -> Options:
    return tyro.cli(options, args=arguments, prog=f"handiwork {command}", registry=REGISTRY)


def set_log_level(level: str) -> None:
    levels = ("debug", "info", "warning", "error", "critical")
    logging.getLogger("handiwork").setLevel(check_choice("log_level", level, levels).upper())


@REGISTRY.primitive_rule
def _whole_numbers(
    kind: tyro.constructors.PrimitiveTypeInfo,
) -> tyro.constructors.PrimitiveConstructorSpec[Any] | None:
    """Let 2e6 stand for a whole number. The settings' own checks refuse 2.5."""
    if kind.type is not int:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="INT",
        instance_from_str=lambda words: int(words[0]) if words[0].isdecimal() else float(words[0]),
        is_instance=lambda value: isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    )
