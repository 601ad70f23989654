"""The flags of ``handiwork train``, made from the fields of its settings."""

from dataclasses import dataclass, field, fields, make_dataclass
from typing import Annotated, Any

import tyro

from handiwork.algos import ALGORITHMS
from handiwork.cli.flags import REGISTRY
from handiwork.run.config_files import Values, preset_names
from handiwork.run.settings import RunSettings


@dataclass(frozen=True)
class Sources:
    """What to train on. Flags override a config file, and that overrides a preset."""

    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """A task, a comma list of tasks, a suite such as MT10, or a Gymnasium id."""
    preset: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """Named settings."""
    config: Annotated[str | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """Settings in a file, such as another run's config.toml."""


def given_flags(algorithm: str, arguments: list[str]) -> Values:
    """The settings that the command line names, and no defaults."""
    defaults = {
        "sources": Sources(),
        "run": RunSettings(tensorboard=True),
        algorithm: ALGORITHMS[algorithm](),
    }
    groups: Any = make_dataclass(
        "Train", [(name, type(value), field(default=value)) for name, value in defaults.items()]
    )
    parsed = tyro.cli(
        groups,
        args=arguments,
        prog=f"handiwork train {algorithm}",
        description="Train a policy, then score it on the stock simulator. "
        f"Presets: {', '.join(preset_names(algorithm))}.",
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
