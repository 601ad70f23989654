"""The flags of ``train`` and ``sweep``, made from the fields of a run's settings."""

from dataclasses import field, fields, make_dataclass
from typing import Any

import tyro

from handiwork.algos import ALGORITHMS, imported, register
from handiwork.cli import rlbc
from handiwork.cli.flags import REGISTRY
from handiwork.errors import InputError, check_choice
from handiwork.run import config_files
from handiwork.run.config_files import Values, preset_names
from handiwork.run.settings import RunSettings


def algorithm_named(arguments: list[str], command: str, example: str) -> str | None:
    """The algorithm that the arguments begin with, or None once they have been given help."""
    names = ", ".join(ALGORITHMS)
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"usage: handiwork {command} ALGO --task TASKS [OPTIONS]\n\n  {example}\n")
        names += ", or your own as MODULE:CLASS" * (command == "train")
        print(f"ALGO is one of: {names}\n`handiwork {command} ALGO --help` lists the options.")
        return None
    if not arguments or arguments[0].startswith("-"):
        raise InputError(f"name an algorithm first ({names}): {example}")
    if command == "train" and ":" in arguments[0]:
        return register(imported(arguments[0]))
    return check_choice("the algorithm", arguments[0], tuple(ALGORITHMS))


def layered(algorithm: str, flags: Values, aliased: Values) -> Values:
    """Flags over another program's spellings of them, over ``--config``, over ``--preset``."""
    presets = [layer.pop("preset") for layer in (flags, aliased) if layer.get("preset") is not None]
    file = flags.pop("config", None)
    flags.pop("preset", None)
    return config_files.overlay(
        *(config_files.read_preset(preset, algorithm) for preset in presets),
        {} if file is None else config_files.read(file, algorithm),
        aliased,
        flags,
    )


def given_flags(
    algorithm: str, arguments: list[str], command: str, about: str, own: object, run: RunSettings
) -> Values:
    """The settings that the command line names, and no defaults."""
    if algorithm == "master":
        arguments, about = rlbc.translated(arguments), f"{about}\n\n{rlbc.HELP}"
    defaults = {command: own, "run": run, algorithm: ALGORITHMS[algorithm]()}
    groups: Any = make_dataclass(
        "Train", [(name, type(value), field(default=value)) for name, value in defaults.items()]
    )
    parsed = tyro.cli(
        groups,
        args=arguments,
        prog=f"handiwork {command} {algorithm}",
        description=f"{about}\n\nPresets: {', '.join(preset_names(algorithm)) or 'none'}.",
        config=(tyro.conf.OmitArgPrefixes,),
        registry=REGISTRY,
    )
    named = {
        word[2:].partition("=")[0].replace("-", "_") for word in arguments if word.startswith("--")
    }
    return {
        name: getattr(group, name)
        for group in vars(parsed).values()
        for name in (field.name for field in fields(group))
        if named & {name, f"no_{name}"}
    }
