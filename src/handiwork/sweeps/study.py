"""A sweep from start to end: do the runs that are missing, then sum them all up."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handiwork import cluster, registry
from handiwork.data.sources import DemosLocation
from handiwork.errors import HandiworkError, InputError, check_integer
from handiwork.extras import require
from handiwork.files import write_atomically
from handiwork.learn.algorithm import AlgoConfig
from handiwork.policy.loading import ModelLocation, is_in_memory, load
from handiwork.progress import Progress
from handiwork.reports.runs import find_groups
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.digests import FILE_SETTINGS
from handiwork.run.folder import RunFolder, read_result
from handiwork.run.own_tasks import remember_task
from handiwork.run.scoring import final_scores
from handiwork.run.settings import RunSettings
from handiwork.sim.factory import MAX_THREADS, usable_cores
from handiwork.sim.suites import find_suite
from handiwork.sweeps.axes import DEFAULT_SEEDS, take_axes
from handiwork.sweeps.driver import run_all
from handiwork.sweeps.folder import BEST, REPORT, RESULTS, SUMMARY, SWEEP_FILE, SweepFolder
from handiwork.sweeps.plan import Planned, plan, unusual


@dataclass(frozen=True)
class Sweep:
    """A sweep that has ended. It can be given wherever its folder can."""

    run_dir: Path
    table: list[list[str]]  # as it is printed, header first
    runs: list[Path]  # the folders of those that finished
    best: Values | None  # the best point of the grid
    verdict: str  # which that is, or why there is none
    failed: int

    def __fspath__(self) -> str:
        return str(self.run_dir)

    def check(self) -> None:
        if self.failed:
            raise HandiworkError(
                f"{self.failed} of {self.failed + len(self.runs)} runs failed; results.csv says "
                "why, and the same command tries them again"
            )


def sweep(
    config: AlgoConfig,
    task: str | Sequence[str],
    run_dir: str | os.PathLike[str],
    *,
    seeds: Iterable[int] = DEFAULT_SEEDS,
    grid: Mapping[str, Iterable[Any]] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Train a run for each seed, task and point of a grid, as ``handiwork sweep`` does.

    Args:
        config: The algorithm and its settings, such as a ``PPOConfig``.
        task: A task, a suite or a Gymnasium id; or a list of those, with runs for each.
        run_dir: The sweep's folder. Runs that it holds already are not trained again.
        seeds: A run for each.
        grid: The values of each setting to vary, as in ``{"gamma": [0.9, 0.98]}``.
        progress: Show progress on standard error.
        settings: The command's other flags, as in ``steps=1e5, workers=2``.
    """
    if not isinstance(config, AlgoConfig):
        raise InputError(f"sweep() takes a config first, such as PPOConfig(), not {config!r}")
    if (module := type(config).__module__) == "__main__":
        raise InputError(
            f"a sweep's workers import {type(config).__name__}, so define it in a module, and not "
            "in the script or the notebook"
        )
    if module.partition(".")[0] != "handiwork":
        registry.load_plugin(module)
    axes = {name: [_storable(name, v) for v in _listed(own)] for name, own in (grid or {}).items()}
    given = (unusual(config) | settings).items()
    values = {name: _storable(name, value) for name, value in given if name not in axes}
    values |= {"tasks": _listed(task), "seeds": _listed(seeds), "grid": axes, "run_dir": run_dir}
    (ended := study(registry.use_algorithm(type(config)), values, progress=progress)).check()
    return ended


def _listed(values: Any) -> list[Any]:
    one = isinstance(values, str | os.PathLike) or not isinstance(values, Iterable)
    return [getattr(v, "tolist", lambda v=v: v)() for v in ([values] if one else values)]


def _storable(name: str, value: Any) -> Any:
    """A policy or episodes become a file, which the workers are sent."""
    rule = DemosLocation() if name == "demos" else ModelLocation()
    value = rule.check(name, value) if name in FILE_SETTINGS and value is not None else value
    if is_in_memory(value):
        raise InputError(
            f"a sweep's workers cannot be sent a function; give {name} as FILE.py:NAME"
        )
    return value


def study(
    algorithm: str,
    values: Values,
    check: Callable[[list[Planned], Values], None] = lambda runs, earlier: None,
    progress: bool = True,
) -> Sweep:
    """``values`` are all the settings. ``check`` gets the runs, and the folder's earlier ones."""
    run_dir, scheduler, workers = (values.pop(n, None) for n in ("run_dir", "scheduler", "workers"))
    values.pop("resume", None)  # a sweep always does
    if values.get("tensorboard") is False:
        del values["tensorboard"]
    where = RunSettings(run_dir=run_dir, scheduler=scheduler, threads=values.get("threads") or 1)
    if where.run_dir is None:
        raise InputError("say where the sweep goes, as in --run-dir runs/study")
    if scheduler and workers:
        raise InputError("workers sizes the local cluster; leave it or scheduler out")
    assert where.threads
    workers = max(usable_cores() // where.threads, 1) if workers is None else workers
    workers = check_integer("workers", workers, 1, MAX_THREADS)
    axes, folder = take_axes(values), SweepFolder(where.run_dir)
    file = folder.path / SWEEP_FILE
    earlier = config_files.read_stored(file) if file.exists() else {}
    if earlier.get("physics") == "exact" and "physics" not in axes["grid"]:
        values.setdefault("physics", "exact")  # a sweep goes on with the physics that it began with
    runs = plan(algorithm, **axes, shared=values | {"threads": where.threads})
    require("dask", "handiwork sweep")
    check(runs, earlier)
    stored = {name: value for name, value in values.items() if name not in RunSettings.local}
    stored = {"algorithm": algorithm} | stored | axes
    return _carry_out(runs, folder, stored, where.scheduler, workers, progress)


def _carry_out(
    runs: Sequence[Planned],
    folder: SweepFolder,
    stored: Values,
    address: str | None,
    workers: int,
    progress: bool,
) -> Sweep:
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
            with Progress("Sweeping", progress) as bar:
                bar.say(f"Writing to {folder.path}: {len(left)} of {len(runs)} runs are to do")
                failures = run_all(left, joined, folder, bar)
        return _sum_up(runs, folder, stored, failures)


def _score_if_missing(run: Planned, path: Path) -> None:
    """For a stored run whose score was made under other conditions than today's."""
    if run.record.settings["score"] and (result := read_result(path)) and not result["score"]:
        suite = find_suite(run.task)
        settings, config = config_files.build(run.algorithm, run.values, suite)
        scores = final_scores(load(path), suite, settings.resolved(config, suite), config, True)
        RunFolder(path, resume=True).save_result({**scores, **result, "score": scores["score"]})


def _sum_up(
    runs: Sequence[Planned], folder: SweepFolder, stored: Values, failures: Mapping[str, str]
) -> Sweep:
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
    best, verdict = summary.best(found, rows)
    if best:
        own = {name: v for name, v in stored.items() if name not in ("tasks", "seeds", "grid")}
        own |= {"task": best.task} if len(stored["tasks"]) == 1 else {}
        write_atomically(
            folder.path / BEST, config_files.to_toml(config_files.overlay(own, best.chosen))
        )
        verdict += f". Its settings are in {BEST}"
    kept = list(map(Path, paths))
    return Sweep(folder.path, table, kept, best.chosen if best else None, verdict, len(failures))
