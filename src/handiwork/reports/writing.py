"""`report`: telling what was given, and writing it in the format that the file's name asks for."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import tyro

from handiwork.data.episodes import Demonstration
from handiwork.data.sources import DemosLocation, holds_demos
from handiwork.errors import InputError, check_names, check_number
from handiwork.extras import require
from handiwork.files import new_file, user_path
from handiwork.reports import FIGURE_FORMATS, aggregates, demonstrations, labels
from handiwork.reports.evaluations import Comparison, find_evaluations
from handiwork.reports.runs import find_groups
from handiwork.reports.text_tables import Table, as_latex, as_markdown
from handiwork.settings import Between, Location, OneOf, Rule, Settings
from handiwork.videos.renderer import Renderer, import_mujoco

_ENDING_BYTES = 100
_TEXT_FORMATS = {"md": as_markdown, "tex": as_latex}
_TABLE_FORMATS = ("csv", *_TEXT_FORMATS)
_FOR_FIGURES = ("against", "metric", "size", "smooth")


class _Inches(Rule):
    def check(self, name: str, value: Any) -> tuple[float, ...]:
        if not isinstance(value, tuple | list) or len(value) != 2:
            raise InputError(f"{name} must be a width and a height in inches, not {value!r}")
        return tuple(check_number(f"{name}, in inches,", side, 1.5, 40.0) for side in value)


class _Texts(Rule):
    def check(self, name: str, value: Any) -> tuple[str, ...]:
        return tuple(map(str, value if isinstance(value, tuple | list) else [value]))


@dataclass(frozen=True)
class Options(Settings):
    """Write a page, a table or a figure about runs: handiwork report runs/* --out report.html"""

    runs: Annotated[
        tyro.conf.Positional[tuple[str, ...]], _Texts(), tyro.conf.arg(metavar="RUN...")
    ]
    """Run folders, finished or not, or a folder that holds them. Or evaluations, to set side by
    side: their folders, or files with what eval --json printed. Or demonstrations."""
    out: Annotated[str | None, Location(), tyro.conf.arg(metavar="FILE")] = None
    """A page, by default report.html; a table, as .csv, .md or .tex; or a figure of runs, as .pdf,
    .svg or .png."""
    labels: Annotated[tuple[str, ...], _Texts(), tyro.conf.arg(metavar="NAME...")] = ()
    """Names for the groups of seeds, in the order in which the runs are given."""
    metric: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None
    """What a figure shows: success (the default), return, steps-to-success, eval-success,
    eval-return, any key of metrics.jsonl, or profile for performance profiles."""
    against: Annotated[
        str | None, OneOf(("steps", "minutes")), tyro.conf.arg(metavar="{steps,minutes}")
    ] = None
    """The horizontal axis of a figure; by default steps."""
    size: Annotated[tuple[float, ...] | None, _Inches(), tyro.conf.arg(metavar="W H")] = None
    """A figure's width and height in inches, its legend included."""
    smooth: Annotated[float | None, Between(0.0, 1.0)] = None
    """Smooth a figure's curves by a moving average over this fraction of each run, such as 0.1."""
    clips: bool = True
    """Film a success and a failure for each group of seeds, on a page."""


def report(runs: Any, out: str | os.PathLike[str] | None = None, **settings: Any) -> Path:
    """Write a page, a table or a figure, as ``handiwork report`` does, and return its file.

    Args:
        runs: A run, a sweep, an evaluation or demonstrations, or a list of one of those kinds. Each
            is a path, or what `train`, `sweep` or `load_demos` gave.
        out: By default ``report.html``. Its suffix decides what is written.
        settings: The command's other flags, as in ``labels=["Ours", "PPO"], smooth=0.1``.
    """
    check_names(settings, [field.name for field in fields(Options)[2:]])
    given = [runs] if isinstance(runs, str) or not isinstance(runs, Iterable) else list(runs)
    if given and all(isinstance(one, Demonstration) for one in given):
        given = [DemosLocation().check("runs", given)]
    names = tuple(Location().check("a run", one) for one in given)
    return write_report(Options(names, out, **settings))[0]  # type: ignore[arg-type]


def write_report(options: Options) -> tuple[Path, Table | None]:
    """The file, and the table that sums it up, if there is one."""
    out = _default_name() if options.out is None else user_path(options.out)
    stored = [name for name in options.runs if holds_demos(name)]
    if stored and len(stored) < len(options.runs):
        raise InputError(f"{stored[0]} holds demonstrations, which need a report of their own")
    comparison, runs = (Comparison([]), []) if stored else find_evaluations(options.runs)
    of_runs = not (stored or comparison.columns)
    formats = (*_TABLE_FORMATS, *FIGURE_FORMATS * of_runs)
    if (format_ := out.suffix[1:].lower()) not in ("html", "htm", *formats):
        endings = ", .".join(formats)
        raise InputError(f"the report's name must end in .html, .{endings}, unlike {options.out!r}")
    for name in _FOR_FIGURES:
        if getattr(options, name) is not None and format_ not in FIGURE_FORMATS:
            raise InputError(f"{name} is for one figure, as in --out curves.pdf")
    if options.labels and not of_runs:
        raise InputError("labels name groups of runs; leave them out")
    if format_ not in _TABLE_FORMATS:
        require("report", "handiwork report")
    with new_file(out) as draft:
        if of_runs:
            content, table = _of_runs(runs, options, format_)
        else:
            content, table = (
                _of_demos(stored, format_) if stored else _of_scores(comparison, format_)
            )
        draft.write_bytes(
            content if isinstance(content, bytes) else content.encode(errors="replace")
        )
    return out, table


def _of_runs(runs: list[str], options: Options, format_: str) -> tuple[bytes | str, Table | None]:
    groups = find_groups(runs)
    names = labels.names(groups, options.labels)
    scored = aggregates.of_groups(groups, names)
    summary = aggregates.summary(scored) if scored else None
    if format_ in _TABLE_FORMATS:
        if not scored:
            raise InputError(
                "no run has a score yet, so there is no table; a page shows their curves"
            )
        if format_ == "csv":
            return aggregates.to_csv(scored), summary
        return _TEXT_FORMATS[format_](aggregates.tables(scored)), summary
    from handiwork.reports import curves, figure, page  # these load Matplotlib

    if format_ in FIGURE_FORMATS:
        x = "seconds" if options.against == "minutes" else "env_steps"
        axes = figure.draw(groups, names, x, options.metric, options.size, options.smooth or 0.0)
        return curves.save(axes, format_), None
    renderer = Renderer() if options.clips else None
    import_mujoco()
    return page.render(groups, renderer, names=names, scored=scored), summary


def _of_scores(comparison: Comparison, format_: str) -> tuple[bytes | str, None]:
    if format_ in _TEXT_FORMATS:
        return _TEXT_FORMATS[format_]([comparison.as_table()]), None
    if format_ == "csv":
        return comparison.as_csv(), None
    from handiwork.reports import page

    return page.render_comparison(comparison), None


def _of_demos(names: list[str], format_: str) -> tuple[bytes | str, Table]:
    table = demonstrations.as_table(found := demonstrations.contents(names))
    if format_ in _TEXT_FORMATS:
        return _TEXT_FORMATS[format_]([table]), table
    if format_ == "csv":
        return demonstrations.to_csv(found), table
    from handiwork.reports import page

    return page.render_table(table), table


def _default_name() -> Path:
    """The first that is free or holds an earlier report."""
    names = (Path(f"report{f'-{number}' * (number > 1)}.html") for number in count(1))
    return next(name for name in names if not os.path.lexists(name) or _is_a_report(name))


def _is_a_report(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as page:
        page.seek(-_ENDING_BYTES, os.SEEK_END)
        return bool(re.search(rb"<footer>Written by handiwork \S+</footer>", page.read()))
    return False
