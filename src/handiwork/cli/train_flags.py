"""The flags of ``train`` and ``sweep``, made from the fields of a run's settings."""

from handiwork import registry
from handiwork.cli.flags import read_flags, wants_help
from handiwork.cli.train_help import show_help
from handiwork.compat import rlbc
from handiwork.errors import InputError
from handiwork.run import config_files
from handiwork.run.config_files import Values, as_text
from handiwork.run.settings import RunSettings


def algorithm_named(arguments: list[str], command: str, example: str) -> str | None:
    """The algorithm that the arguments begin with, or None once they have been given help."""
    names = ", ".join(registry.algorithm_names())
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"usage: handiwork {command} ALGO --task TASKS [OPTIONS]\n\n  {example}\n")
        names += ", or your own as MODULE:CLASS"
        print(f"ALGO is one of: {names}\n`handiwork {command} ALGO --help` lists the options.")
        return None
    if not arguments or arguments[0].startswith("-"):
        raise InputError(f"name an algorithm first ({names}): {example}")
    return registry.algorithm(arguments[0]).name


def with_aliased(flags: Values, aliased: Values) -> Values:
    """All that the command line sets, in our spelling or in another program's."""
    for name in flags.keys() & aliased.keys():
        if as_text(flags[name]) != as_text(aliased[name]) and flags[name] != aliased[name]:
            raise InputError(
                f"{name} is given as {as_text(aliased[name])} and as {as_text(flags[name])}; "
                "leave one out"
            )
    return aliased | flags


def layered(algorithm: str, given: Values, implied: Values) -> Values:
    """``given`` over ``--config``, over ``--preset``, over another program's defaults."""
    layers = given, implied = dict(given), dict(implied)
    presets = [name for layer in layers if (name := layer.pop("preset", None)) is not None]
    file = given.pop("config", None)
    return config_files.overlay(
        implied,
        *(config_files.read_preset(preset, algorithm) for preset in presets),
        {} if file is None else config_files.read(file, algorithm),
        given,
    )


def given_flags(
    algorithm: str, arguments: list[str], command: str, about: str, own: object, run: RunSettings
) -> Values:
    """The settings that the command line names, and no defaults."""
    theirs, title = algorithm == rlbc.ALGORITHM, f"{command} {algorithm}"
    if wants_help(arguments):
        show_help(algorithm, arguments, title, about, own, run)
    kinds = [type(own), RunSettings, registry.algorithm(algorithm)]
    flags = read_flags(kinds, arguments, title, rlbc.RENAMED if theirs else None)
    return rlbc.implied(arguments) | flags if theirs else flags
