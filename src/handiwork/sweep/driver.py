"""Handing a sweep's unfinished runs to a cluster, and taking in what comes back."""

import json
import time
import uuid
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from handiwork.cluster import Cluster, OtherVersionError
from handiwork.errors import HandiworkError
from handiwork.progress import Progress
from handiwork.sweep.folder import SweepFolder
from handiwork.sweep.parcels import Parcel
from handiwork.sweep.plan import Planned
from handiwork.sweep.worker import do_run

_POLL_SECONDS = 0.2


def run_all(
    runs: Sequence[Planned], cluster: Cluster, folder: SweepFolder, bar: Progress
) -> dict[str, str]:
    """Store each run as it finishes. Return why the others failed, by their keys."""
    failures: dict[str, str] = {}
    with cluster.watched():
        pending = _submit(runs, cluster.client)
        while pending:
            slots = sum(cluster.workers().values())
            for future in [future for future in pending if future.done()]:
                run = pending.pop(future)
                if future.status == "finished":
                    folder.add(run, future.result())
                    bar.say(f"Finished {run.label}")
                else:
                    cluster.workers()  # a lost scheduler ends every future, and is no run's fault
                    failures[run.key] = _reason(future)
                    bar.say(f"Failed {run.label}: {failures[run.key]}")
                future.release()
            over = len(runs) - len(pending)
            note = f"{over}/{len(runs)} runs, {min(slots, len(pending))} under way"
            bar.update(over / len(runs), note + f", {len(failures)} failed" * bool(failures))
            time.sleep(_POLL_SECONDS * bool(pending))
    return failures


def _submit(runs: Sequence[Planned], client: Any) -> dict[Any, Planned]:
    # A parcel is a task's result, and so is sent once and outlives the worker that holds it.
    sent: dict[Parcel, Any] = {}
    pending = {}
    for number, run in enumerate(runs):
        for parcel in set(run.parcels.values()) - sent.keys():
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of its size
                sent[parcel] = client.submit(bytes, parcel.content, pure=False)
        job = {"algorithm": run.algorithm, "task": run.task, "values": run.values}
        future = client.submit(
            do_run,
            json.dumps(job | {"version": version("handiwork")}),
            key=f"handiwork-{uuid.uuid4().hex}",
            priority=-number,
            **{name: sent[parcel] for name, parcel in run.parcels.items()},
        )
        pending[future] = run
    return pending


def _reason(future: Any) -> str:
    if future.cancelled():
        return "the cluster cancelled it"
    error = future.exception()
    if isinstance(error, OtherVersionError):
        raise OtherVersionError(str(error))
    return str(error) if isinstance(error, HandiworkError) else f"{type(error).__name__}: {error}"
