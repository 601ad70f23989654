"""A sweep's folder: its settings, and a run folder for each finished run."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from handiwork import upgrades
from handiwork.errors import HandiworkError, InputError
from handiwork.files import DRAFT_PREFIX, locked, new_folder, user_path, write_atomically
from handiwork.run import config_files
from handiwork.run.folder import CONFIG_FILE, RESULT_FILE, RunFolder, holds
from handiwork.run.logger import MetricsLogger
from handiwork.run.record import Record
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import find_suite
from handiwork.sweeps.plan import Planned

SWEEP_FILE = "sweep.toml"
OUTPUTS = RESULTS, SUMMARY, REPORT, BEST = "results.csv", "summary.csv", "report.html", "best.toml"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")  # a worker names no file outside its run's folder


class SweepFolder:
    """Checked when built, before any work; written only while `claim` holds it."""

    def __init__(self, path: str) -> None:
        self.path = user_path(path)
        holds(self.path, "sweep", SWEEP_FILE)

    @contextmanager
    def claim(self, settings: config_files.Values) -> Iterator[None]:
        """The tables and the report are of the earlier settings, so they go."""
        with locked(self.path, "sweep"):
            for draft in self.path.glob(f"{DRAFT_PREFIX}*"):
                if draft.is_dir():
                    shutil.rmtree(draft)
                else:
                    draft.unlink()
            for name in OUTPUTS:
                (self.path / name).unlink(missing_ok=True)
            write_atomically(self.path / SWEEP_FILE, config_files.to_toml(settings))
            yield

    def finished(self, runs: Sequence[Planned]) -> dict[str, Path]:
        """By `Planned.key`: the folders that record one of these runs' settings and files."""
        folders = sorted(file.parent for file in self.path.glob(f"*/{RESULT_FILE}"))
        by_name = {key: run for run in runs for key in (run.key, *_earlier_keys(run))}
        by_task = {(run.algorithm, run.task): run for run in runs}
        found = {}
        for folder in folders:
            with suppress(InputError):
                stored = Record.read(folder / CONFIG_FILE)
                named = by_name.get(folder.name.rpartition("-")[2])
                which = stored.settings["algorithm"], str(stored.settings.get("task"))
                if like := named or by_task.get(which):
                    digests = stored.digests or (named.record.digests if named else {})
                    checked = stored.checked(find_suite(like.task), like.record)
                    found[Record(checked.settings, digests).key] = folder
        return {run.key: found[run.key] for run in runs if run.key in found}

    def add(self, run: Planned, files: Mapping[str, bytes]) -> None:
        """Store what a worker sent. The run's folder appears whole or not at all."""
        theirs, ours = (
            tomllib.loads(files[CONFIG_FILE].decode()).get("digests", {}),
            run.record.digests,
        )
        if other := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise OtherFilesError(
                f"the worker's files for the {other[0]} differ from those here when the sweep "
                "began; give every worker the same, and edit none while it runs"
            )
        result = json.loads(files[RESULT_FILE]) | {"best_checkpoint": None}
        record = replace(run.record, taught=result["taught"])
        own = {CONFIG_FILE: record.to_toml()}  # the worker's names its own copies of files
        own[RESULT_FILE] = json.dumps(result, indent=2).encode() + b"\n"
        with new_folder(self.path / run.folder_name) as draft:
            for name in filter(_PLAIN_NAME.fullmatch, files):
                (draft / name).write_bytes(own.get(name, files[name]))
            # A logger begins by turning the metrics into TensorBoard's events.
            with closing(MetricsLogger(RunFolder(draft, resume=True), result["seconds"], None)):
                pass


class OtherFilesError(HandiworkError):
    """A worker trained on other code or data than the sweep planned with."""


def _earlier_keys(run: Planned) -> list[str]:
    given = {name: value for name, value in run.values.items() if name not in RunSettings.local}
    given["physics"] = run.record.settings["physics"]
    files = {name: bundle.digest for name, bundle in run.bundles.items() if name != "plugins"}
    return upgrades.sweep_keys(run.algorithm, run.task, given, files, run.record.digests)
