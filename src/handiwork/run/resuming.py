"""What a run goes on from: its own checkpoint, or another run's policy."""

from handiwork.algos.interface import AlgoConfig
from handiwork.errors import InputError
from handiwork.files import Tree
from handiwork.policy.loading import load_network
from handiwork.policy.network import NetworkPolicy
from handiwork.run import config_files
from handiwork.run.checkpoints import Checkpoints
from handiwork.run.folder import RunFolder
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import Suite, find_suite


def check_same_run(
    folder: RunFolder,
    suite: Suite,
    settings: RunSettings,
    config: AlgoConfig,
    start: NetworkPolicy | None,
) -> None:
    """Refuse to resume with settings that the folder's checkpoints cannot fit."""
    if not folder.config_file.exists():
        return
    stored = config_files.read(folder.config_file, config.name)
    their_suite = find_suite(stored.get("task", ""))
    their_settings, their_config = config_files.build(config.name, stored, their_suite)
    pairs = {"task": (their_suite.name, suite.name)}
    if their_suite.name == suite.name:  # otherwise defaults differ too, and hide the cause
        for theirs, ours in (
            (their_settings.resolved(their_config, suite), settings),
            (their_config.resolved(suite, start), config),
        ):
            pairs |= {n: (getattr(theirs, n), getattr(ours, n)) for n in ours.structure}
    if differences := [f"{n} is {a} there and {b} here" for n, (a, b) in pairs.items() if a != b]:
        raise InputError(
            f"cannot resume {folder.path}: {'; '.join(differences)}. For a new run from its "
            "policy, give it as --model-path"
        )


def saved_state(folder: RunFolder, checkpoints: Checkpoints) -> Tree | None:
    state = checkpoints.load_newest()
    if state is None and folder.result_file.exists():
        raise InputError(
            f"{folder.path} holds a finished run with no checkpoint, which starting again would "
            "overwrite. For a new run from its policy, give it as --model-path"
        )
    return state


def starting_policy(
    model_path: str | None, folder: RunFolder, checkpoints: Checkpoints
) -> NetworkPolicy | None:
    """A resumed run uses the folder's own copy, whatever has become of ``model_path``."""
    if checkpoints.folders():
        model_path = str(folder.start_file) if folder.start_file.exists() else None
    return None if model_path is None else load_network(model_path, "start from")
