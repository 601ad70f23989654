"""``handiwork report``."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

import tyro

from handiwork.cli.flags import FIGURE_FORMATS, parse
from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.files import new_file, user_path
from handiwork.reports.evaluations import find_evaluations
from handiwork.reports.runs import find_groups
from handiwork.videos.renderer import Renderer, import_mujoco

_ENDING_BYTES = 100
_TABLE_FORMATS = ("csv", "md")


@dataclass(frozen=True)
class Options:
    """Write one page about runs or evaluations: handiwork report runs/* --out report.html"""

    runs: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="RUN...")]
    """Run folders, finished or not, or a folder that holds them. Or evaluations, to set side by
    side: their folders, or files with what eval --json printed."""
    out: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """The page, by default report.html; or one figure of the curves, as .pdf, .svg or .png; or
    the table of evaluations, as .csv or .md."""
    against: Literal["steps", "minutes"] | None = None
    """The horizontal axis of a .pdf, .svg or .png figure; by default steps."""
    clips: bool = True
    """Film a success and a failure for each group of seeds."""


def main(arguments: list[str]) -> None:
    options, renderer = parse(Options, arguments, "report"), Renderer()
    import_mujoco()
    out = _default_name() if options.out is None else user_path(options.out)
    comparison, runs = find_evaluations(options.runs)
    formats = _TABLE_FORMATS if comparison.columns else FIGURE_FORMATS
    if (format_ := out.suffix[1:].lower()) not in ("html", "htm", *formats):
        endings = ", .".join(formats)
        raise InputError(f"the report's name must end in .html, .{endings}, unlike {options.out!r}")
    if options.against and format_ not in FIGURE_FORMATS:
        raise InputError("against is for one figure, as in --out curves.pdf; a page has both axes")
    if format_ in _TABLE_FORMATS:
        with new_file(out) as draft:
            draft.write_bytes(comparison.as_csv() if format_ == "csv" else comparison.as_markdown())
        print(f"Saved in {out}")
        return
    require("report", "handiwork report")
    groups = [] if comparison.columns else find_groups(runs)
    from handiwork.reports import figure, page  # these load Matplotlib

    with new_file(out) as draft:
        if format_ in FIGURE_FORMATS:
            x = "seconds" if options.against == "minutes" else "env_steps"
            draft.write_bytes(figure.draw(groups, x, format_))
        elif comparison.columns:
            draft.write_text(page.render_comparison(comparison), encoding="utf-8", errors="replace")
        else:
            text = page.render(groups, renderer if options.clips else None)
            draft.write_text(text, encoding="utf-8", errors="replace")
    print(f"Saved in {out}")


def _default_name() -> Path:
    """The first that is free or holds an earlier report."""
    names = (Path(f"report{f'-{number}' * (number > 1)}.html") for number in count(1))
    return next(name for name in names if not os.path.lexists(name) or _is_a_report(name))


def _is_a_report(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as page:
        page.seek(-_ENDING_BYTES, os.SEEK_END)
        return bool(re.search(rb"<footer>Written by handiwork \S+</footer>", page.read()))
    return False
