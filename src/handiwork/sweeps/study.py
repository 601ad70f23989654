"""A sweep from start to end: do the runs that are missing, then sum them all up."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from handiwork import cluster
from handiwork.files import write_atomically
from handiwork.policy.loading import load
from handiwork.progress import Progress
from handiwork.reports.runs import find_groups
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.folder import RunFolder, read_result
from handiwork.run.own_tasks import remember_task
from handiwork.run.scoring import final_scores
from handiwork.sim.suites import find_suite
from handiwork.sweeps.driver import run_all
from handiwork.sweeps.folder import REPORT, RESULTS, SUMMARY, SweepFolder
from handiwork.sweeps.plan import Planned


def carry_out(
    runs: Sequence[Planned], folder: SweepFolder, stored: Values, address: str | None, workers: int
) -> tuple[list[list[str]], int]:
    """Return the table of results, and how many runs failed."""
    finished, failures = folder.finished(runs), {}
    left = [run for run in runs if run.key not in finished]
    with ExitStack() as stack:
        joining = cluster.joined(address) if address else cluster.local(min(workers, len(left)))
        joined = stack.enter_context(joining) if left else None
        stack.enter_context(folder.claim(stored))
        for run in runs:
            if run.key in finished:
                _score_if_missing(run, finished[run.key])
        for task in {run.task for run in runs}:
            remember_task(find_suite(task))
        if joined:
            with Progress("Sweeping") as bar:
                bar.say(f"Writing to {folder.path}: {len(left)} of {len(runs)} runs are to do")
                failures = run_all(left, joined, folder, bar)
        return _sum_up(runs, folder, failures), len(failures)


def _score_if_missing(run: Planned, path: Path) -> None:
    """For a stored run whose score was made under other conditions than today's."""
    if run.record.settings["score"] and (result := read_result(path)) and not result["score"]:
        suite = find_suite(run.task)
        settings, config = config_files.build(run.algorithm, run.values, suite)
        scores = final_scores(load(path), suite, settings.resolved(config, suite), config, True)
        RunFolder(path, resume=True).save_result({**scores, **result, "score": scores["score"]})


def _sum_up(
    runs: Sequence[Planned], folder: SweepFolder, failures: Mapping[str, str]
) -> list[list[str]]:
    from handiwork.reports.page import render  # these load Matplotlib and SciPy
    from handiwork.sweeps import summary

    found = summary.outcomes(runs, folder.finished(runs), failures)
    rows, axes = summary.rows(found), list(runs[0].point)
    write_atomically(folder.path / RESULTS, summary.results_csv(axes, found))
    write_atomically(folder.path / SUMMARY, summary.summary_csv(axes, rows))
    table = summary.shown(rows) if rows else []
    if paths := [str(one.path) for one in found if one.path]:
        page = render(find_groups(paths), None, table)
        write_atomically(folder.path / REPORT, page.encode(errors="replace"))
    return table
