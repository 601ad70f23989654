"""Reading a sweep's tasks, seeds and grid, as flags and files give them."""

import re
from collections.abc import Sequence
from typing import Any, get_type_hints

from handiwork import registry
from handiwork.errors import InputError
from handiwork.parsing import bare, item_type, read_as, read_whole, split_numbers
from handiwork.run import config_files
from handiwork.run.config_files import Values, read_value
from handiwork.run.settings import RunSettings
from handiwork.sim.suites import find_suite, on_arm

DEFAULT_SEEDS = (1, 2, 3)


def take_axes(values: Values) -> dict[str, Any]:
    """Remove the tasks, the seeds and the grid from ``values``. A run's config.toml has one."""
    task, seed = values.pop("task", None), values.pop("seed", None)
    tasks = values.pop("tasks", task and [task])
    if not tasks:
        raise InputError("say what to train on, as in --task reach push or --task MT10")
    tasks = tasks if isinstance(tasks, list | tuple) else [tasks]
    robot, control = values.pop("robot", None), values.pop("control", None)
    tasks = [on_arm(task, robot, control) for task in tasks]
    if not isinstance(each_task := values.pop("each_task", False), bool):
        raise InputError(f"each_task must be true or false, not {each_task!r}")
    if each_task:
        suites = [find_suite(task) for task in tasks]
        tasks = [
            "ML1:" * suite.hides_goal + suite.source(name) if len(suite.tasks) > 1 else suite.name
            for suite in suites
            for name in suite.tasks
        ]
    if not isinstance(grid := values.pop("grid", {}), dict):
        raise InputError("grid must be a table of lists, as in [grid] and then gamma = [0.9, 0.98]")
    seeds = values.pop("seeds", list(DEFAULT_SEEDS) if seed is None else [seed])
    return {"tasks": tasks, "seeds": seeds, "grid": _normal(list(grid.items()))}


def read_seeds(words: Sequence[str]) -> list[Any]:
    return [read_whole("a seed", word) for word in split_numbers("--seeds", " ".join(words))]


def read_grid(words: Sequence[str], algorithm: str = "ppo") -> dict[str, Any]:
    axes = []
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"write the grid as NAME=A,B, as in gamma=0.9,0.98, not {word!r}")
        split_numbers(name, text)  # refuses 1,000
        items = re.findall(r"\s*\[[^\]]*\]|[^,]+", text)
        axes.append((name, [read_setting(algorithm, name, item) for item in items]))
    return _normal(axes)


def read_setting(algorithm: str, name: str, text: str) -> Any:
    """A value after ``NAME=``. Whole numbers are read as their flags read them."""
    hints = get_type_hints(RunSettings) | get_type_hints(registry.algorithm(algorithm))
    hint = hints.get(config_files.normal_name(name))
    is_list = text.lstrip().startswith("[")
    if is_list and item_type(hint) is int:
        return list(read_as(name, hint, [text]))
    if bare(hint)[0] is int and config_files.or_none(text.strip()) is not None:
        return read_whole(name, text)
    return read_value(text)


def _normal(axes: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    grid: dict[str, Any] = {}
    for key, axis in axes:
        if (name := config_files.normal_name(key)) in grid:
            raise InputError(f"the grid has {name} twice")
        grid[name] = [config_files.or_none(v) for v in axis] if isinstance(axis, list) else axis
    return grid
