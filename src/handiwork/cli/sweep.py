"""``handiwork sweep``."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import tyro

from handiwork.cli import effects
from handiwork.cli.tables import print_table
from handiwork.cli.train_flags import algorithm_named, given_flags, layered, with_aliased
from handiwork.compat import garage, rlbc
from handiwork.compat.hybrid_irl import split_off
from handiwork.errors import InputError
from handiwork.run.config_files import Values
from handiwork.run.settings import RunSettings
from handiwork.sim.arms import ArmFlags
from handiwork.sim.suites import find_suite
from handiwork.sweeps.axes import DEFAULT_SEEDS, read_grid, read_seeds
from handiwork.sweeps.plan import Planned
from handiwork.sweeps.study import study

_EXAMPLE = "handiwork sweep ppo --task reach push --seeds 1 2 3 --grid gamma=0.9,0.98 --run-dir DIR"


@dataclass(frozen=True)
class Study(ArmFlags):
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
    arguments, theirs = split_off(garage.translated(arguments))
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
    if "data_dir" in theirs.defaults and "data_dir" not in given:
        del values["data_dir"]
    ended = study(algorithm, values, partial(_check_effects, given))
    if ended.table:
        print_table(ended.table)
    if ended.verdict:
        print(f"{ended.verdict}.")
    print(f"Saved in {ended.run_dir}")
    ended.check()


def _check_effects(given: Values, runs: list[Planned], stored: Values) -> None:
    if both := [name for name in runs[0].point if name in given]:
        raise InputError(f"{both[0]} is in the grid and is a flag too; leave one out")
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
