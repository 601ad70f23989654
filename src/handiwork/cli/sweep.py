"""``handiwork sweep``."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from handiwork import cluster
from handiwork.cli.tables import print_table
from handiwork.cli.train_flags import algorithm_named, given_flags, layered
from handiwork.errors import HandiworkError, InputError, check_integer
from handiwork.extras import require
from handiwork.files import write_atomically
from handiwork.progress import Progress
from handiwork.report.runs import find_groups
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.settings import RunSettings
from handiwork.sim.factory import MAX_THREADS, usable_cores
from handiwork.sim.suites import find_suite
from handiwork.sweep.driver import run_all
from handiwork.sweep.folder import SweepFolder
from handiwork.sweep.plan import Planned, plan

_EXAMPLE = "handiwork sweep ppo --task reach push --seeds 1 2 3 --grid gamma=0.9,0.98 --run-dir DIR"


@dataclass(frozen=True)
class Study:
    """What to run. Flags override a config file, and that overrides a preset."""

    task: Annotated[tuple[str, ...], tyro.conf.arg(metavar="TASKS...")] = ()
    """A run for each: a task, a suite, a Gymnasium id, or a comma list for one policy."""
    each_task: bool = False
    """Split suites and comma lists into a run for each task."""
    seeds: Annotated[tuple[str, ...], tyro.conf.arg(metavar="SEED...")] = ("1", "2", "3")
    """A run for each."""
    grid: Annotated[
        tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]], tyro.conf.arg(metavar="NAME=A,B...")
    ] = ()
    """Settings to vary, such as gamma=0.9,0.98 or 'hidden-sizes=[64,64],[256,256]'."""
    workers: int | None = None
    """Runs at once on this machine; by default the cores divided by --threads, which is 1."""
    preset: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """Named settings."""
    config: Annotated[str | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """Settings in a file, such as another sweep's sweep.toml."""


def main(arguments: list[str]) -> None:
    if not (algorithm := algorithm_named(arguments, "sweep", _EXAMPLE)):
        return
    about = f"Train many runs on a Dask cluster, and compare them: {_EXAMPLE}"
    flags = given_flags(algorithm, arguments[1:], "sweep", about, Study(), RunSettings(threads=1))
    if "grid" in flags:
        flags["grid"] = _grid([word for words in flags["grid"] for word in words])
    if "seeds" in flags:
        flags["seeds"] = [_value(word) for word in re.findall(r"[^,\s]+", " ".join(flags["seeds"]))]
    if "task" in flags:
        flags["tasks"] = flags.pop("task")
    values = layered(algorithm, dict(flags))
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
    axes = _take_axes(values)
    if both := [name for name in axes["grid"] if name in flags]:
        raise InputError(f"{both[0]} is in the grid and is a flag too; leave one out")
    runs = plan(algorithm, **axes, shared=values | {"threads": where.threads})
    require("dask", "handiwork sweep")
    folder = SweepFolder(where.run_dir)
    stored = {name: value for name, value in values.items() if name not in RunSettings.local}
    _carry_out(runs, folder, {"algorithm": algorithm} | stored | axes, where.scheduler, workers)


def _carry_out(
    runs: Sequence[Planned], folder: SweepFolder, stored: Values, address: str | None, workers: int
) -> None:
    finished = folder.finished()
    left = [run for run in runs if run.key not in finished]
    if not left:
        with folder.claim(stored):
            _conclude(runs, folder, {})
        return
    joining = cluster.joined(address) if address else cluster.local(min(workers, len(left)))
    with joining as joined, folder.claim(stored):
        with Progress("Sweeping") as bar:
            bar.say(f"Writing to {folder.path}: {len(left)} of {len(runs)} runs are to do")
            failures = run_all(left, joined, folder, bar)
        _conclude(runs, folder, failures)
    if failures:
        raise HandiworkError(
            f"{len(failures)} of {len(runs)} runs failed; results.csv says why, and the same "
            "command tries them again"
        )


def _conclude(runs: Sequence[Planned], folder: SweepFolder, failures: dict[str, str]) -> None:
    from handiwork.report.page import render  # these load Matplotlib and SciPy
    from handiwork.sweep import summary

    found = summary.outcomes(runs, folder.finished(), failures)
    rows, axes = summary.rows(found), list(runs[0].point)
    write_atomically(folder.path / "results.csv", summary.results_csv(axes, found))
    write_atomically(folder.path / "summary.csv", summary.summary_csv(axes, rows))
    table = summary.shown(rows) if rows else []
    if table:
        print_table(table)
    if paths := [str(one.path) for one in found if one.path]:
        page = render(find_groups(paths), None, table)
        write_atomically(folder.path / "report.html", page.encode(errors="replace"))
        print(f"Saved results.csv, summary.csv and report.html in {folder.path}")


def _take_axes(values: Values) -> dict[str, Any]:
    """Remove the tasks, the seeds and the grid from ``values``. A run's config.toml has one."""
    task, seed = values.pop("task", None), values.pop("seed", None)
    tasks = values.pop("tasks", task and [task])
    if not tasks:
        raise InputError("say what to train on, as in --task reach push or --task MT10")
    tasks = tasks if isinstance(tasks, list | tuple) else [tasks]
    if not isinstance(each_task := values.pop("each_task", False), bool):
        raise InputError(f"each_task must be true or false, not {each_task!r}")
    if each_task:
        suites = [find_suite(task) for task in tasks]
        tasks = [
            "ML1:" * suite.hides_goal + name if len(suite.tasks) > 1 else suite.name
            for suite in suites
            for name in suite.tasks
        ]
    if not isinstance(grid := values.pop("grid", {}), dict):
        raise InputError("grid must be a table of lists, as in [grid] and then gamma = [0.9, 0.98]")
    seeds = values.pop("seeds", [1, 2, 3] if seed is None else [seed])
    return {"tasks": tasks, "seeds": seeds, "grid": _normal(list(grid.items()))}


def _grid(words: Sequence[str]) -> dict[str, Any]:
    axes = []
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"write the grid as NAME=A,B, as in gamma=0.9,0.98, not {word!r}")
        axes.append((name, [_value(item) for item in re.findall(r"\s*\[[^\]]*\]|[^,]+", text)]))
    return _normal(axes)


def _normal(axes: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    grid: dict[str, Any] = {}
    for key, axis in axes:
        if (name := config_files.normal_name(key)) in grid:
            raise InputError(f"the grid has {name} twice")
        grid[name] = [config_files.or_none(v) for v in axis] if isinstance(axis, list) else axis
    return grid


def _value(text: str) -> Any:
    """A number, a truth value or a list of those; anything else is text."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(text)
    if text.strip().lower() in ("true", "false") or text.lstrip().startswith("["):
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return tomllib.loads(f"value = {text.lower()}")["value"]
    return text.strip()
