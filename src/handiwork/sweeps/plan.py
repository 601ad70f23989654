"""Which runs a sweep consists of: seeds, times tasks, times a grid of settings."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from handiwork import registry
from handiwork.errors import MAX_SEED, InputError, check_integer
from handiwork.files import without_folders
from handiwork.reports.runs import MAX_RUNS
from handiwork.run import config_files
from handiwork.run.config_files import Values, as_text
from handiwork.run.digests import FILE_SETTINGS, code_digests
from handiwork.run.record import Record
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import find_suite
from handiwork.sweeps.bundles import Bundle, Bundles
from handiwork.user_modules import plugins

# What only one run at a time, on one machine, can use.
_INSTEAD = {
    "seed": "give seeds",
    "task": "give tasks",
    "robot": "give each arm its tasks, as in push push@panda",
    "control": "give each control mode its tasks, as in push push@pose",
    "data_dir": "give run_dir",
    "overwrite": "name a new folder",
    "tensorboard": "run `tensorboard --logdir` on the sweep's folder",
    "tensorboard_port": "run `tensorboard --logdir` on the sweep's folder",
}


@dataclass(frozen=True)
class Planned:
    """One run."""

    algorithm: str
    task: str
    seed: int
    point: dict[str, str]  # its value on each axis of the grid, as shown
    values: Values  # its settings, checked, that differ from the defaults
    bundles: dict[str, Bundle]  # by the setting that names them
    record: Record  # what its folder must say, for it to count as this run
    chosen: Values = field(default_factory=dict)  # the ``point``, as it was given

    @cached_property
    def key(self) -> str:
        """The same for runs that learn the same, however the sweep spelled them."""
        return self.record.key

    @property
    def label(self) -> str:
        point = map("=".join, self.point.items())
        return " ".join([without_folders(self.task), *point, f"seed={self.seed}"])

    @property
    def folder_name(self) -> str:
        words = re.sub(r"[^\w.=+]+", "-", self.label.rpartition(" ")[0], flags=re.ASCII)
        return f"{words[:80].strip('.-')}-seed{self.seed}-{self.key}"


def plan(
    algorithm: str,
    tasks: Sequence[str],
    seeds: Sequence[Any],
    grid: Mapping[str, Sequence[Any]],
    shared: Values,
) -> list[Planned]:
    """Check every run's settings. The first seed of everything comes first."""
    for name in (*shared, *grid):
        if name in _INSTEAD:
            raise InputError(f"a sweep has no setting {name}; {_INSTEAD[name]}")
    if fixed := [name for name in grid if name in RunSettings.local]:
        raise InputError(f"{fixed[0]} changes nothing that is learned, so it cannot be in the grid")
    axes = {"seeds": seeds, "tasks": tasks, **grid}
    for name, axis in axes.items():
        if not isinstance(axis, list | tuple) or not axis:
            raise InputError(f"{name} must be a list of one value or more, not {axis!r}")
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        sizes = " × ".join(f"{len(axis):,} {name}" for name, axis in axes.items())  # noqa: RUF001
        raise InputError(f"{sizes} make {count:,} runs, and a sweep has at most {MAX_RUNS:,}")

    bundles, suites = Bundles(), [find_suite(task) for task in tasks]
    code = {suite: code_digests(suite, registry.algorithm(algorithm)) for suite in suites}
    labels = {name: _labels(name, axis) for name, axis in grid.items()}
    runs: dict[str, Planned] = {}
    for seed, suite, *chosen in itertools.product(seeds, suites, *grid.values()):
        seed, point = (
            check_integer("a seed", seed, 0, MAX_SEED),
            dict(zip(grid, chosen, strict=True)),
        )
        shown = {name: labels[name][as_text(value)] for name, value in point.items()}
        own = point | {"seed": seed}
        preset = (
            config_files.read_preset(str(own.pop("preset")), algorithm) if "preset" in own else {}
        )
        settings, config = config_files.build(
            algorithm, config_files.overlay(preset, shared, own), suite
        )
        start = bundles.starting_policy(settings.model_path, config.starts_from)
        resolved = settings.fitted(config, suite, start)
        values = unusual(settings) | unusual(config)
        record = Record.of(suite, settings.resolved(config, suite).keeping(start, suite), resolved)
        needed = bundles.named_in(record.settings)
        digests = {name: bundle.digest for name, bundle in needed.items()} | code[suite]
        record = replace(record, digests=digests)
        needed |= bundles.named_in({"plugins": " ".join(plugins)})
        run = Planned(algorithm, suite.name, seed, shown, values, needed, record, point)
        if (other := runs.setdefault(run.key, run)) is not run:
            raise InputError(f"the sweep has one run twice: {other.label}, and {run.label}")
    return list(runs.values())


def unusual(settings: Any) -> Values:
    """The fields that differ from their defaults."""
    given = ((one, getattr(settings, one.name)) for one in fields(settings))
    return {one.name: value for one, value in given if value != one.default}


def _labels(name: str, axis: Sequence[Any]) -> dict[str, str]:
    """An axis's values as they are shown. Files have their base names, numbered where alike."""
    texts = list(dict.fromkeys(map(as_text, axis)))
    names = [without_folders(text) if name in FILE_SETTINGS else text for text in texts]
    alike = len(set(names)) < len(names)
    return {text: names[n] + f" ({n + 1})" * alike for n, text in enumerate(texts)}
