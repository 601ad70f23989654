"""``handiwork train``."""

import signal
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

import tyro

from handiwork import registry
from handiwork.cli import effects
from handiwork.cli.tables import print_continual, print_scores
from handiwork.cli.train_flags import algorithm_named, given_flags, layered, with_aliased
from handiwork.compat import garage, rlbc
from handiwork.compat.hybrid_irl import split_off
from handiwork.errors import InputError
from handiwork.files import user_path
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.folder import CONFIG_FILE, START_FILE
from handiwork.run.record import Record
from handiwork.run.settings import RunSettings
from handiwork.run.signals import exiting_if_stuck
from handiwork.run.training import train
from handiwork.sim.arms import ArmFlags
from handiwork.sim.suites import find_suite


@dataclass(frozen=True)
class Sources(ArmFlags):
    """What to train on. Flags override a config file, and that overrides a preset."""

    task: Annotated[str | None, tyro.conf.arg(metavar="TASKS")] = None
    """A task, a comma list of tasks, a suite such as MT10, or a Gymnasium id."""
    preset: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """Named settings, or several with + between them."""
    config: Annotated[str | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """Settings in a file, such as another run's config.toml."""
    print_config: bool = False
    """Print every setting as resolved, in TOML that --config takes, and train nothing."""


def main(arguments: list[str]) -> None:
    arguments, theirs = split_off(garage.translated(arguments))
    if not (algorithm := algorithm_named(arguments, "train", "handiwork train ppo --task MT10")):
        return
    about = f"Train a policy, then score it: handiwork train {arguments[0]} "
    about, defaults = about + registry.algorithm(algorithm).example, RunSettings(tensorboard=True)
    flags = given_flags(algorithm, arguments[1:], "train", about, Sources(), defaults)
    printing = flags.pop("print_config", False)
    given = with_aliased(flags, theirs.given)
    values = {"tensorboard": True} | layered(algorithm, given, theirs.defaults)
    file = _stored_config(values)
    stored = config_files.read(file, algorithm) if file else {}
    values = rlbc.with_defaults(arguments, config_files.overlay(stored, values))
    values["task"] = values.get("task") or registry.algorithm(algorithm).default_task
    if values["task"] is None:
        raise InputError("say what to train on, as in --task push-v3 or --task MT10")
    arm = {name: values.pop(name, None) for name in ("robot", "control")}
    suite = find_suite(values["task"], sequence=values.get("sequence") is True, **arm)
    settings, config = config_files.build(algorithm, values, suite)
    start: Values = {}
    if file:  # a resumed run has its own copy, whatever has become of the model
        copy = file.with_name(START_FILE)
        start = {"model_path": copy if copy.exists() else None}
    runs = [effects.resolved(algorithm, values | start, suite)]
    effects.check_flags(effects.changed(given, stored), runs)
    if printing:
        settings = replace(settings.resolved(config, suite), continual=runs[0].continual)
        print(Record.of(suite, settings, runs[0].config).to_toml().decode(), end="")
        return
    with exiting_if_stuck(signal.SIGINT, signal.SIGTERM):
        run = train(config, suite.name, **asdict(settings))
    for score in filter(None, (run.score, run.usual_physics, run.unseen, run.held_out)):
        print_scores(score)
    print_continual(run)
    print(f"{run.env_steps:,} steps, {run.seconds:.0f} s in all. Saved in {run.run_dir}")


def _stored_config(values: Values) -> Path | None:
    """The settings file of the run being resumed, if its folder is named."""
    run = RunSettings(**{name: values[name] for name in ("resume", "run_dir") if name in values})
    stored = user_path(run.run_dir or "") / CONFIG_FILE
    return stored if run.resume and run.run_dir and stored.is_file() else None
