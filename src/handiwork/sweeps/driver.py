"""Handing a sweep's unfinished runs to a cluster, and taking in what comes back."""

import json
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from handiwork.cluster import Cluster, OtherVersionError
from handiwork.errors import HandiworkError
from handiwork.progress import Progress
from handiwork.sweeps.bundles import Bundle
from handiwork.sweeps.folder import OtherFilesError, SweepFolder
from handiwork.sweeps.plan import Planned
from handiwork.sweeps.worker import do_run, progress
from handiwork.user_modules import plugins

_POLL_SECONDS = 0.1
_SECONDS_BETWEEN_UPDATES = 2.0


def run_all(
    runs: Sequence[Planned], cluster: Cluster, folder: SweepFolder, bar: Progress
) -> dict[str, str]:
    """Store each run as it finishes. Return why the others failed, by their keys."""
    failures: dict[str, str] = {}
    pending, shown_at = _submit(runs, cluster), 0.0
    while pending:
        for future in [future for future in pending if future.done()]:
            run = pending.pop(future)
            if reason := _take_in(run, future, cluster, folder):
                failures[run.key] = reason
            bar.say(f"Failed {run.label}: {reason}" if reason else f"Finished {run.label}")
            future.release()
        if time.monotonic() - shown_at > _SECONDS_BETWEEN_UPDATES or not pending:
            shown_at, over = time.monotonic(), len(runs) - len(pending)
            spent = _spent(cluster, pending)
            note = f"{over}/{len(runs)} runs" + f", {len(failures)} failed" * bool(failures)
            bar.update((over + 0.95 * sum(spent.values())) / len(runs), note, spent)
        time.sleep(_POLL_SECONDS * bool(pending))
    return failures


def _take_in(run: Planned, future: Any, cluster: Cluster, folder: SweepFolder) -> str | None:
    """Store a run that has ended, or say why it failed."""
    if future.status != "finished":
        cluster.workers()  # a lost scheduler ends every future, and is no run's fault
        return _reason(cluster, future)
    try:
        folder.add(run, cluster.ask(future.result))
    except OtherFilesError as error:
        return str(error)
    return None


def _spent(cluster: Cluster, pending: dict[Any, Planned]) -> dict[str, float]:
    """The fraction of its budget that each run under way has spent, by its label."""
    workers = list(cluster.workers())
    replies = cluster.ask(cluster.client.run, progress, workers=workers, on_error="ignore")
    spent = {key: share for reply in replies.values() for key, share in reply.items()}
    return {run.label: spent[future.key] for future, run in pending.items() if future.key in spent}


def _submit(runs: Sequence[Planned], cluster: Cluster) -> dict[Any, Planned]:
    # A bundle is a task's result, and so is sent once and outlives the worker that holds it.
    sent: dict[Bundle, Any] = {}
    pending = {}
    for number, run in enumerate(runs):
        for bundle in set(run.bundles.values()) - sent.keys():
            sent[bundle] = cluster.submit(bytes, bundle.content)
        job = {"algorithm": run.algorithm, "task": run.task, "values": run.values}
        future = cluster.submit(
            do_run,
            json.dumps(job | {"version": version("handiwork"), "plugins": plugins}),
            priority=-number,
            **{name: sent[bundle] for name, bundle in run.bundles.items()},
        )
        pending[future] = run
    return pending


def _reason(cluster: Cluster, future: Any) -> str:
    if future.cancelled():
        return "the cluster cancelled it"
    error = cluster.ask(future.exception)
    if isinstance(error, OtherVersionError):
        raise OtherVersionError(str(error))
    return str(error) if isinstance(error, HandiworkError) else f"{type(error).__name__}: {error}"
