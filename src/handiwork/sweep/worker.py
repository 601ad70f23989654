"""One run of a sweep, as a Dask worker does it.

The run has a process of its own. So a crash costs no worker, a worker with many threads trains as
many runs at once, and a run that is no longer wanted can be ended.
"""

import json
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from handiwork.cluster import check_version
from handiwork.errors import HandiworkError
from handiwork.policy.loading import POLICY_FILE
from handiwork.processes import in_processes
from handiwork.run import config_files
from handiwork.run.folder import CONFIG_FILE, METRICS_FILE, RESULT_FILE
from handiwork.run.training import train
from handiwork.sim.suites import find_suite
from handiwork.sweep.parcels import unpack

RETURNED_FILES = (CONFIG_FILE, METRICS_FILE, POLICY_FILE, RESULT_FILE)


def do_run(job: str, **parcels: bytes) -> dict[str, bytes]:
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
        for setting, content in parcels.items():
            values[setting] = str(Path(name, setting))
            unpack(content, Path(name, setting))
        run_dir = Path(name, "run")
        values["run_dir"] = str(run_dir)
        _train_apart(order, check_wanted)
        return {file: (run_dir / file).read_bytes() for file in RETURNED_FILES}


def _train_apart(order: dict[str, Any], waiting: Callable[[], None]) -> None:
    limits = {"PJRT_NPROC": str(order["values"]["threads"])}  # the size of JAX's thread pool
    with closing(in_processes(f"{__name__}:_train", [order], 1, limits, waiting)) as finished:
        next(finished)


def _train(order: dict[str, Any]) -> None:
    suite = find_suite(order["task"])
    settings, config = config_files.build(order["algorithm"], order["values"], suite)
    train(config, suite.name, progress=False, **asdict(settings))
