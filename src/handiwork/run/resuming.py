"""What a run goes on from: which folder, its checkpoint or another run's policy, and its record."""

import logging
import os
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from handiwork.errors import InputError
from handiwork.files import Tree, user_path
from handiwork.learn.algorithm import AlgoConfig
from handiwork.policy.loading import load_kind
from handiwork.policy.network import NetworkPolicy
from handiwork.policy.trained import TrainedPolicy
from handiwork.run.checkpoints import Checkpoints
from handiwork.run.config_files import BUDGET
from handiwork.run.digests import FILE_SETTINGS
from handiwork.run.folder import CONFIG_FILE, RunFolder, folder_stem
from handiwork.run.record import INCIDENTAL, Record
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import ALL_TASKS, Suite, find_suite, suite_of

_NEW_RUN = "For a new run from its policy, give it as --model-path"


def folder_to_resume(suite: Suite, run: RunSettings, config: AlgoConfig) -> Path:
    """Under ``data_dir``: the run with these settings, or the latest that they would extend."""
    parent, stem = user_path(run.data_dir), folder_stem(config.name, suite, run.seed)
    files = sorted(parent.glob(f"{stem}*/{CONFIG_FILE}"), key=os.path.getmtime, reverse=True)
    found: list[tuple[bool, Path]] = []
    for file in files:
        with suppress(InputError):  # then it is not this run
            stored, copy = Record.read(file), RunFolder(file.parent, resume=True).start_file
            start = load_kind(copy, config.starts_from, "start from") if copy.exists() else None
            ours = Record.of(
                suite,
                run.resolved(config, suite, stored.settings).keeping(start, suite),
                run.fitted(config, suite, start),
            )
            other = stored.checked(suite, ours).differences(ours)
            budgets = [other[name] for name in BUDGET if name in other]
            longer = all(None not in pair and pair[0] < pair[1] for pair in budgets)
            if longer and other.keys() <= {*BUDGET, *INCIDENTAL}:
                found.append((not budgets, file.parent))
    if found:
        return max(found, key=lambda pair: pair[0])[1]
    if files:
        logging.getLogger(__name__).info("no run in %s has these settings; starting one", parent)
    # A fixed name, so that two copies of one job meet at the lock.
    return parent / f"{stem}{Record.of(suite, run.resolved(config, suite), config).key}"


def with_stored_defaults(
    config: AlgoConfig, suite: Suite, start: TrainedPolicy | None, stored: Record
) -> AlgoConfig:
    """A resumed run keeps the defaults that it began with, whatever they are today."""
    if stored.settings["algorithm"] != config.name:
        return config
    resolved = config.resolved(suite, start)
    unset = (f.name for f in fields(config) if getattr(config, f.name) is None)
    filled = (name for name in unset if getattr(resolved, name) is not None)
    return replace(config, **{n: stored.settings[n] for n in filled if n in stored.settings})


def check_same_run(
    path: Path, stored: Record, ours: Record, structure: tuple[str, ...], begun: bool
) -> None:
    """Refuse settings that the folder's checkpoints cannot fit, and code that has been edited."""
    other = stored.differences(ours)
    # With another task the defaults differ too, and would hide the cause.
    fixed = ("task",) if "task" in other else (*structure, *("model_path",) * begun)
    if refused := {name: other[name] for name in fixed if name in other}:
        raise InputError(f"cannot resume {path}: {_listed(refused)}. {_NEW_RUN}")
    if begun and (edited := stored.edited(ours)):
        name = edited[0]
        what = "the content of" if name in FILE_SETTINGS else "the code or an asset of the"
        raise InputError(
            f"cannot resume {path}: {what} {name} {ours.settings[name]} has changed since the run "
            f"began; undo that. {_NEW_RUN}"
        )


def check_nothing_changes(path: Path, stored: Record, ours: Record, env_steps: int) -> None:
    """For a run with no budget left, on which another setting could have no effect."""
    other = stored.differences(ours)
    if other := {n: pair for n, pair in other.items() if n not in (*BUDGET, *INCIDENTAL)}:
        raise InputError(
            f"{path} has spent this budget, at step {env_steps:,}, so nothing would be trained "
            f"with other settings: {_listed(other)}. Give a larger budget, or a new folder"
        )


def saved_state(folder: RunFolder, checkpoints: Checkpoints, record: Record) -> Tree | None:
    state = checkpoints.load_newest(record.settings)
    if state is None and folder.result_file.exists():
        raise InputError(
            f"{folder.path} holds a finished run with no checkpoint, which starting again would "
            f"overwrite. {_NEW_RUN}"
        )
    return state


def starting_policy(
    config: AlgoConfig, model_path: str | None, folder: RunFolder, begun: bool
) -> TrainedPolicy | None:
    """A resumed run uses the folder's own copy, whatever has become of ``model_path``."""
    if begun:
        model_path = str(folder.start_file) if folder.start_file.exists() else None
    return None if model_path is None else load_kind(model_path, config.starts_from, "start from")


def earlier_tasks(start: TrainedPolicy | None, suite: Suite) -> Suite | None:
    """The tasks of Meta-World that ``start`` knows, if any of them lies outside ``suite``."""
    if type(start) is not NetworkPolicy or not suite.spec.sawyer or suite.hides_goal:
        return None
    if lost := [task for task in start.tasks if task not in (*ALL_TASKS, *suite.tasks)]:
        logging.getLogger(__name__).warning(
            "the new policy will not know %s; to keep a task's file, add it to the tasks",
            ", ".join(lost),
        )
    known = tuple(task for task in start.tasks if task in ALL_TASKS)
    if set(known) <= set(suite.tasks):
        return None
    return find_suite(suite_of(known, hides_goal=False) + suite.arm.suffix)


def _listed(differences: dict[str, tuple[Any, Any]]) -> str:
    return "; ".join(f"{name} is {a} there and {b} here" for name, (a, b) in differences.items())
