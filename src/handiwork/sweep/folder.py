"""A sweep's folder: its settings, and a run folder for each finished run."""

import json
import re
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import tomli_w

from handiwork.files import DRAFT_PREFIX, locked, new_folder, user_path, write_atomically
from handiwork.run import config_files
from handiwork.run.folder import CONFIG_FILE, RESULT_FILE, RunFolder, holds
from handiwork.run.journal import Journal
from handiwork.sweep.plan import Planned

SWEEP_FILE = "sweep.toml"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")  # a worker names no file outside its run's folder


class SweepFolder:
    """Checked when built, before any work; written only while `claim` holds it."""

    def __init__(self, path: str) -> None:
        self.path = user_path(path)
        holds(self.path, "sweep", SWEEP_FILE)

    @contextmanager
    def claim(self, settings: config_files.Values) -> Iterator[None]:
        with locked(self.path, "sweep"):
            for draft in self.path.glob(f"{DRAFT_PREFIX}*"):
                if draft.is_dir():
                    shutil.rmtree(draft)
                else:
                    draft.unlink()
            write_atomically(self.path / SWEEP_FILE, config_files.to_toml(settings))
            yield

    def finished(self) -> dict[str, Path]:
        """Run folders, by their `Planned.key`."""
        results = sorted(self.path.glob(f"*/{RESULT_FILE}"))
        return {file.parent.name.rpartition("-")[2]: file.parent for file in results}

    def add(self, run: Planned, files: Mapping[str, bytes]) -> None:
        """Store what a worker sent. The run's folder appears whole or not at all."""
        stored = tomllib.loads(files[CONFIG_FILE].decode())
        given = run.values | {"task": run.task}
        for name in run.parcels:  # the worker named its own copy
            (stored if name in stored else stored[run.algorithm])[name] = given[name]
        result = json.loads(files[RESULT_FILE]) | {"task": run.task, "best_checkpoint": None}
        if result["score"]:
            result["score"]["suite"] = run.task
        own = {CONFIG_FILE: tomli_w.dumps(stored), RESULT_FILE: json.dumps(result, indent=2) + "\n"}
        with new_folder(self.path / run.folder_name) as draft:
            for name in filter(_PLAIN_NAME.fullmatch, files):
                write_atomically(draft / name, own[name].encode() if name in own else files[name])
            # A journal begins by turning the metrics into TensorBoard's events.
            with closing(Journal(RunFolder(draft, resume=True), result["seconds"], None)):
                pass
