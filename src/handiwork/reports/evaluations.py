"""Several evaluations side by side, task by task."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from handiwork.errors import InputError
from handiwork.evaluation.scores import percentages, protocol_title
from handiwork.evaluation.tiers import TIER_OF, TIERS, tier_title
from handiwork.files import check_version, read_text, user_path, without_folders
from handiwork.reports.spreadsheets import as_csv
from handiwork.reports.text_tables import Table
from handiwork.run.evaluation_folder import SETTINGS_FILE
from handiwork.run.folder import CONFIG_FILE, RESULT_FILE

MAX_EVALUATIONS = 200
_MAX_BYTES = 2**24
_ALL = "All tasks"
_FACTS = ("Model", "Protocol", "Goal seed", "Episodes", "Simulator", "Prompts", "Variation")


class Cell(NamedTuple):
    rate: float
    low: float
    high: float

    def __str__(self) -> str:
        return "{} ({})".format(*percentages(self.rate, self[1:]))


class Scored(NamedTuple):
    """One evaluation: a column of the comparison."""

    name: str
    facts: dict[str, str]
    totals: dict[str, Cell]  # of the tiers and of all tasks, by title
    tasks: dict[str, Cell]
    prompts: dict[str, str]


class Comparison(NamedTuple):
    columns: list[Scored]

    def rows(self, part: Callable[[Scored], dict[str, Any]]) -> dict[str, list[Any]]:
        """Each name that any column has in ``part``, with every column's value or None."""
        names = dict.fromkeys(name for column in self.columns for name in part(column))
        return {name: [part(column).get(name) for column in self.columns] for name in names}

    @property
    def facts(self) -> dict[str, list[str | None]]:
        return {name: row for name, row in self.rows(lambda c: c.facts).items() if any(row)}

    @property
    def totals(self) -> dict[str, list[Cell | None]]:
        return self.rows(lambda column: column.totals)

    @property
    def tasks(self) -> dict[str, list[Cell | None]]:
        return self.rows(lambda column: column.tasks)

    @property
    def prompts(self) -> dict[str, list[str | None]]:
        return self.rows(lambda column: column.prompts)

    @property
    def unlike(self) -> list[str]:
        """The conditions that differ, so that the scores are not of the same thing."""
        names = ("Protocol", "Goal seed", "Variation")
        found = [name.lower() for name in names if len(set(self.facts.get(name, ()))) > 1]
        return found + ["tasks"] * (len({frozenset(c.tasks) for c in self.columns}) > 1)

    def as_csv(self) -> bytes:
        """A row for each task, and four columns for each evaluation."""
        parts = ("success_rate", "low", "high", "prompt")
        lines: list[list[Any]] = [
            [
                "task",
                "tier",
                *(f"{column.name} {part}" for column in self.columns for part in parts),
            ]
        ]
        for name in *self.tasks, *self.totals:
            lines.append([name, TIER_OF.get(name)])
            for column in self.columns:
                cell = (column.tasks | column.totals).get(name)
                lines[-1] += cell or [None] * 3
                lines[-1].append(column.prompts.get(name))
        return as_csv(lines)

    def as_table(self) -> Table:
        rows: dict[str, list[Any]] = {**self.facts, **self.totals, **self.tasks}
        lines = [[name, *(str(cell or "") for cell in row)] for name, row in rows.items()]
        return Table([["", *(column.name for column in self.columns)], *lines])


def find_evaluations(names: Sequence[str]) -> tuple[Comparison, list[str]]:
    """The evaluations among ``names``, and the names of the rest, which should be of runs.

    One is an evaluation's folder, or a file of ``eval --json``. A folder above runs stands for
    those, and any other for the evaluations in it.
    """
    paths: dict[Path, Path] = {}
    others = []
    for name in names:
        given = user_path(name)
        if given.name in (SETTINGS_FILE, RESULT_FILE) and _is_folder(given.parent):
            given = given.parent
        found = [given] if _is_folder(given) or given.suffix.lower() == ".json" else []
        if not found and os.path.isdir(given) and not any(given.glob(f"*/{CONFIG_FILE}")):  # noqa: PTH112
            found = sorted(file.parent for file in given.glob(f"*/{SETTINGS_FILE}"))
        paths |= {path.resolve(): path for path in found}
        others += [name] * (not found)
    if others and paths:  # as from runs/*
        logging.getLogger(__name__).info("the report is of runs; evaluations need one of their own")
    if others or not paths:
        return Comparison([]), others
    if len(paths) > MAX_EVALUATIONS:
        raise InputError(f"a report takes up to {MAX_EVALUATIONS} evaluations, not {len(paths):,}")
    unfinished = [p for p in paths.values() if _is_folder(p) and not (p / RESULT_FILE).exists()]
    for path in unfinished:
        note = f"{path} has not finished; `handiwork eval --resume` goes on with it"
        if len(unfinished) == len(paths):
            raise InputError(note)
        logging.getLogger(__name__).warning("leaving one out: %s", note)
    short, above = len({real.name for real in paths}) == len(paths), os.path.commonpath(list(paths))
    columns = [
        _read(real.name if short else real.relative_to(above).as_posix(), path)
        for real, path in paths.items()
        if path not in unfinished
    ]
    return Comparison(columns), []


def _is_folder(path: Path) -> bool:
    return os.path.isfile(path / SETTINGS_FILE)  # noqa: PTH113 (Path's raises on a long name)


def _read(name: str, path: Path) -> Scored:
    file = path / RESULT_FILE if _is_folder(path) else path
    text = read_text(file, _MAX_BYTES)
    stored = read_text(path / SETTINGS_FILE, _MAX_BYTES) if _is_folder(path) else "{}"
    try:
        result = json.loads(text)
        version = int(result.get("format_version", 1))
        prompts = json.loads(stored).get("settings", {}).get("set of prompts") or {}
        scored = _scored(name.removesuffix(".json"), result, prompts)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, OverflowError):
        raise InputError(
            f"{file} is not an evaluation with success rates; give an evaluation's folder, or what "
            "`handiwork eval --json` printed"
        ) from None
    check_version(file, "evaluation", version)
    return scored


def _scored(name: str, result: Any, prompts: Any) -> Scored:
    def cell(rate: Any, interval: Any) -> Cell:
        if not all(0 <= value <= 1 for value in (rate, *interval)):
            raise ValueError
        return Cell(rate, *interval)

    varied = [*result.get("vary", ()), *(f"{n}={result[n]}" for n in ("tremble",) if n in result)]
    facts = (
        *(without_folders(result.get("model") or ""), protocol_title(result)),
        *(result["goal_seed"], result["episodes"], result["sim"], result.get("prompts", "")),
        ", ".join(varied),
    )
    totals = {
        tier_title(tier): cell(result["tiers"][tier], result["tier_intervals"][tier])
        for tier in (*TIERS, "mean")
        if "tiers" in result
    }
    totals[_ALL] = cell(result["success_rate"], result["interval"])
    tasks = {t: cell(own["success_rate"], own["interval"]) for t, own in result["tasks"].items()}
    sentences = {task: str(prompts[task]) for task in tasks if task in prompts}
    return Scored(name, dict(zip(_FACTS, map(str, facts), strict=True)), totals, tasks, sentences)
