"""``handiwork sweep``."""

from dataclasses import dataclass
from typing import Annotated

import tyro

from handiwork.cli import effects
from handiwork.cli.tables import print_table
from handiwork.cli.train_flags import algorithm_named, given_flags, layered, with_aliased
from handiwork.compat import rlbc
from handiwork.compat.hybrid_irl import split_off
from handiwork.errors import HandiworkError, InputError, check_integer
from handiwork.extras import require
from handiwork.run import config_files
from handiwork.run.config_files import Values
from handiwork.run.settings import RunSettings
from handiwork.sim.factory import MAX_THREADS, usable_cores
from handiwork.sim.suites import find_suite
from handiwork.sweeps.axes import DEFAULT_SEEDS, read_grid, read_seeds, take_axes
from handiwork.sweeps.folder import SWEEP_FILE, SweepFolder
from handiwork.sweeps.plan import Planned, plan
from handiwork.sweeps.study import carry_out

_EXAMPLE = "handiwork sweep ppo --task reach push --seeds 1 2 3 --grid gamma=0.9,0.98 --run-dir DIR"


@dataclass(frozen=True)
class Study:
    """What to run. Flags override a config file, and that overrides a preset."""

    task: Annotated[tuple[str, ...], tyro.conf.arg(metavar="TASKS...")] = ()
    """A run for each: a task, a suite, a Gymnasium id, or a comma list for one policy."""
    each_task: bool = False
    """Split suites and comma lists into a run for each task."""
    seeds: Annotated[tuple[str, ...], tyro.conf.arg(metavar="SEED...")] = tuple(
        map(str, DEFAULT_SEEDS)
    )
    """A run for each."""
    grid: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=A,B...")] = ()
    """Settings to vary, such as gamma=0.9,0.98 or 'hidden-sizes=[64,64],[256,256]'."""
    workers: int | None = None
    """Runs at once on this machine; by default the cores divided by --threads, which is 1."""
    preset: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """Named settings, or several with + between them."""
    config: Annotated[str | None, tyro.conf.arg(metavar="FILE.toml")] = None
    """Settings in a file, such as another sweep's sweep.toml."""


def main(arguments: list[str]) -> None:
    arguments, theirs = split_off(arguments)
    if not (algorithm := algorithm_named(arguments, "sweep", _EXAMPLE)):
        return
    about = f"Train many runs on a Dask cluster, and compare them: {_EXAMPLE}"
    flags = given_flags(algorithm, arguments[1:], "sweep", about, Study(), RunSettings(threads=1))
    if "grid" in flags:
        flags["grid"] = read_grid(flags["grid"], algorithm)
    if "seed" in flags:
        raise InputError("a sweep has no setting seed; give --seeds")
    if "seeds" in flags:
        flags["seeds"] = read_seeds(flags["seeds"])
    given = with_aliased(flags, theirs.given)
    if "seed" in theirs.given and "seeds" in flags:
        raise InputError("seed= and --seeds are both given; leave one out")
    if "task" in flags:
        given["tasks"] = given.pop("task")
    values = rlbc.with_defaults(arguments, layered(algorithm, given, theirs.defaults))
    run_dir, scheduler, workers = (values.pop(n, None) for n in ("run_dir", "scheduler", "workers"))
    if "data_dir" in theirs.defaults and "data_dir" not in given:
        del values["data_dir"]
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
    axes = take_axes(values)
    if both := [name for name in axes["grid"] if name in given]:
        raise InputError(f"{both[0]} is in the grid and is a flag too; leave one out")
    folder = SweepFolder(where.run_dir)
    file = folder.path / SWEEP_FILE
    earlier = config_files.read_stored(file) if file.exists() else {}
    if earlier.get("physics") == "exact" and "physics" not in axes["grid"]:
        values.setdefault("physics", "exact")  # a sweep goes on with the physics that it began with
    runs = plan(algorithm, **axes, shared=values | {"threads": where.threads})
    require("dask", "handiwork sweep")
    _check_effects(given, runs, earlier)
    stored = {name: value for name, value in values.items() if name not in RunSettings.local}
    stored = {"algorithm": algorithm} | stored | axes
    table, failed = carry_out(runs, folder, stored, where.scheduler, workers)
    if table:
        print_table(table)
    print(f"Saved in {folder.path}")
    if failed:
        raise HandiworkError(
            f"{failed} of {len(runs)} runs failed; results.csv says why, and the same command "
            "tries them again"
        )


def _check_effects(given: Values, runs: list[Planned], stored: Values) -> None:
    algorithm = runs[0].algorithm
    axes = effects.changed(given.get("grid", {}), stored.get("grid", {}))
    firsts = [run for run in runs if run.seed == runs[0].seed]
    resolved = [effects.resolved(algorithm, run.values, find_suite(run.task)) for run in firsts]
    effects.check_flags(effects.changed(given, stored), resolved)
    effects.check_axes(axes, resolved)
    seen: dict[str, Planned] = {}
    for run, settings in zip(firsts, resolved, strict=True):
        if (other := seen.setdefault(repr(settings), run)) is not run and axes:
            raise InputError(f"the sweep has one run twice: {other.label}, and {run.label}")
