"""The help of ``train ALGO`` and ``sweep ALGO``: the common flags first, with real defaults."""

import ast
import inspect
from contextlib import suppress
from dataclasses import field, fields, make_dataclass, replace
from itertools import pairwise
from textwrap import dedent
from typing import Annotated, Any, get_type_hints

import tyro

from handiwork import registry
from handiwork.cli.flags import PLUGIN_HELP
from handiwork.errors import InputError
from handiwork.run.config_files import preset_names
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import find_suite

_COMMON = 10


def show_help(
    algorithm: str, arguments: list[str], title: str, about: str, own: Any, run: RunSettings
) -> None:
    """Print it, and exit. Defaults that depend on the task are those for any ``--task`` given."""
    kind = registry.algorithm(algorithm)
    words = [part for word in (*kind.example.split(), *arguments) for part in word.split("=", 1)]
    task, config = [after for flag, after in pairwise(words) if flag == "--task"][-1:], kind()
    with suppress(InputError, IndexError):
        suite, shown = find_suite(task[0]), {"demos": "DIR"} if "--demos" in words else {}
        resolved = replace(config, **shown).resolved(suite)
        run, config = run.resolved(config, suite), replace(resolved, **dict.fromkeys(shown))
        about += f"\n\nThe defaults are those for {suite.name}; --task with --help shows another's."
    groups = {title.split()[0]: _flags(own), "run": _flags(run), algorithm: _flags(config)}
    home = {name: flags for flags in groups.values() for name in flags}
    wanted = (*kind.common.split(), "minutes", "preset", "config")
    first = [name for name in dict.fromkeys(wanted) if name in home][:_COMMON]
    groups = {"common": {name: home[name].pop(name) for name in first}} | groups
    made = {n: make_dataclass(n, own.values(), frozen=True) for n, own in groups.items() if own}
    tyro.cli(
        make_dataclass("Train", [(n, group, field(default=group())) for n, group in made.items()]),
        args=["--help"],
        prog=f"handiwork {title}",
        description=(
            f"{about}\n\n{kind.__doc__}\n\n{PLUGIN_HELP}\n\n"
            f"Presets: {', '.join(preset_names(algorithm)) or 'none'}."
        ),
        config=(tyro.conf.OmitArgPrefixes,),
    )


def _flags(settings: Any) -> dict[str, tuple[str, Any, Any]]:
    """What `make_dataclass` takes for each field, with its value here as the default."""
    hints, texts = get_type_hints(type(settings), include_extras=True), _texts(type(settings))
    flags = {}
    for name in (one.name for one in fields(settings)):
        hint: Any = Annotated[hints[name], tyro.conf.arg(help=texts.get(name))]
        flags[name] = name, hint, field(default_factory=lambda name=name: getattr(settings, name))  # type: ignore[misc]
    return flags


def _texts(kind: type) -> dict[str, str]:
    """The string under each field."""
    texts = {}
    for base in reversed(kind.__mro__):
        with suppress(OSError, TypeError):  # it has no source
            body: Any = ast.parse(dedent(inspect.getsource(base))).body[0]
            for line, after in pairwise(body.body):
                match line, after:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        texts[name] = " ".join(text.split())
    return texts
