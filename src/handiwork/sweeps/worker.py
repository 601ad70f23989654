"""One run of a sweep, as a Dask worker does it.

The run has a process of its own. So a crash costs no worker, a worker with many threads trains as
many runs at once, and a run that is no longer wanted can be ended.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from handiwork import registry
from handiwork.cluster import check_version
from handiwork.errors import HandiworkError
from handiwork.policy.function_loading import reference
from handiwork.processes import in_processes
from handiwork.run import config_files
from handiwork.run.folder import CONFIG_FILE, METRICS_FILE, START_FILE
from handiwork.run.loop import Budget
from handiwork.run.training import train
from handiwork.sim.arms import split_arm
from handiwork.sim.factory import MAX_THREADS
from handiwork.sim.suites import find_suite, is_own
from handiwork.sweeps.bundles import unpack

_TAIL_BYTES = 2**14  # holds a whole line of metrics
_under_way: dict[str, Path] = {}  # run folders, by Dask's key
_read_settings = lru_cache(maxsize=MAX_THREADS)(config_files.read_stored)


def do_run(job: str, **bundles: bytes) -> dict[str, bytes]:
    """Train as the JSON ``job`` says, and return the run's files by name."""
    from distributed import get_worker

    worker, order = get_worker(), json.loads(job)
    check_version(f"the worker {worker.address}", version("handiwork"), order.pop("version"))
    key, values = worker.get_current_task(), order["values"]

    def check_wanted() -> None:
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled" or worker.status.name.startswith("clos"):
            raise HandiworkError("the run was cancelled")

    with tempfile.TemporaryDirectory(prefix="handiwork-") as name:
        for setting, content in bundles.items():
            function = setting == "teacher" and reference(values.get(setting))
            inner = Path(values[setting]).name if function else ""
            values[setting] = str(Path(name, setting, inner))
            unpack(content, Path(name, setting))
        order["path"] = values.pop("plugins", None)
        if folder := values.pop("task", None):
            tasks, arm = split_arm(order["task"])
            here = (str(Path(folder, Path(p).name)) if is_own(p) else p for p in tasks.split(","))
            order["task"] = ",".join(here) + arm.suffix
        run_dir = Path(name, "run")
        values["run_dir"] = str(run_dir)
        _under_way[key] = run_dir
        try:
            _train_apart(order, check_wanted)
        finally:
            del _under_way[key]
        kept = (file for file in run_dir.iterdir() if file.is_file() and file.name[0] != ".")
        return {file.name: file.read_bytes() for file in kept if file.name != START_FILE}


def progress() -> dict[str, float]:
    """The fraction of its budget that each of this worker's runs has spent, by Dask's key."""
    spent = {}
    for key, run_dir in list(_under_way.items()):
        spent[key] = 0.0
        with suppress(OSError, ValueError, IndexError), (run_dir / METRICS_FILE).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            last = json.loads(file.read().split(b"\n")[-2])
            stored = _read_settings(run_dir / CONFIG_FILE)
            budget = Budget(stored["steps"], stored["minutes"], time.monotonic() - last["seconds"])
            spent[key] = budget.spent(last["env_steps"])
    return spent


def _train_apart(order: dict[str, Any], waiting: Callable[[], None]) -> None:
    limits = {"PJRT_NPROC": str(order["values"]["threads"])}  # the size of JAX's thread pool
    with closing(in_processes(f"{__name__}:_train", [order], 1, limits, waiting)) as finished:
        next(finished)


def _train(order: dict[str, Any]) -> None:
    teacher = reference(order["values"].get("teacher"))  # its imports are those sent with it
    sys.path[:0] = filter(None, [order["path"], teacher and os.path.dirname(teacher[0])])  # noqa: PTH120
    for module in order["plugins"]:
        registry.load_plugin(module)
    suite = find_suite(order["task"])
    settings, config = config_files.build(order["algorithm"], order["values"], suite)
    train(config, suite.name, progress=False, **asdict(settings))
