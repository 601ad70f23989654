"""``handiwork train``."""

from dataclasses import asdict

from handiwork.algos import ALGORITHMS
from handiwork.cli.tables import print_scores
from handiwork.cli.train_flags import given_flags
from handiwork.errors import InputError, check_choice
from handiwork.files import user_path
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.folder import CONFIG_FILE, default_path
from handiwork.run.settings import RunSettings
from handiwork.run.training import train
from handiwork.sim.suites import find_suite


def main(arguments: list[str]) -> None:
    names = ", ".join(ALGORITHMS)
    if arguments[:1] in (["-h"], ["--help"]):
        print(f"usage: handiwork train ALGO --task TASKS [OPTIONS]\n\nALGO is one of: {names}")
        print("`handiwork train ALGO --help` lists the options.")
        return
    if not arguments or arguments[0].startswith("-"):
        raise InputError(f"name an algorithm first ({names}): handiwork train ppo --task MT10")
    algorithm = check_choice("the algorithm", arguments[0], tuple(ALGORITHMS))
    values = _layered(algorithm, given_flags(algorithm, arguments[1:]))
    if values.get("task") is None:
        raise InputError("say what to train on, as in --task push-v3 or --task MT10")
    settings, config = config_files.build(algorithm, values, find_suite(values["task"]))
    run = train(config, values["task"], **asdict(settings))
    if run.score is not None:
        print_scores(run.score)
    print(f"{run.env_steps:,} steps, {run.seconds:.0f} s in all. Saved in {run.run_dir}")


def _layered(algorithm: str, flags: Values) -> Values:
    """Flags over ``--config``, over ``--preset``, over the settings of the run being resumed."""
    preset, file = flags.pop("preset", None), flags.pop("config", None)
    values = config_files.overlay(
        {"tensorboard": True},
        {} if preset is None else config_files.read_preset(preset, algorithm),
        {} if file is None else config_files.read(file, algorithm),
        flags,
    )
    where = {
        name: values[name] for name in ("resume", "run_dir", "data_dir", "seed") if name in values
    }
    run = RunSettings(**where)
    if not run.resume or not (run.run_dir or values.get("task")):
        return values
    folder = run.run_dir or default_path(
        run.data_dir, algorithm, find_suite(values["task"]), run.seed, resume=True
    )
    stored = user_path(folder) / CONFIG_FILE
    return (
        config_files.overlay(config_files.read(stored, algorithm), values)
        if stored.is_file()
        else values
    )
