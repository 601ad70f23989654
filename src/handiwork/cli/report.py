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
from handiwork.report.runs import find_groups
from handiwork.videos.renderer import Renderer

_ENDING_BYTES = 100


@dataclass(frozen=True)
class Options:
    """Write one self-contained page about runs: handiwork report runs/* --out report.html"""

    runs: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="RUN...")]
    """Run folders, finished or not, or a folder that holds them."""
    out: Annotated[str | None, tyro.conf.arg(metavar="FILE")] = None
    """The page, by default report.html; or one figure of the curves, as .pdf, .svg or .png."""
    against: Literal["steps", "minutes"] | None = None
    """The horizontal axis of a .pdf, .svg or .png figure; by default steps."""
    clips: bool = True
    """Film a success and a failure for each group of seeds."""


def main(arguments: list[str]) -> None:
    options, renderer = parse(Options, arguments, "report"), Renderer()
    out = _default_name() if options.out is None else user_path(options.out)
    if (format_ := out.suffix[1:].lower()) not in ("html", "htm", *FIGURE_FORMATS):
        endings = ", .".join(FIGURE_FORMATS)
        raise InputError(f"the report's name must end in .html, .{endings}, unlike {options.out!r}")
    if options.against and format_ not in FIGURE_FORMATS:
        raise InputError("against is for one figure, as in --out curves.pdf; a page has both axes")
    require("report", "handiwork report")
    groups = find_groups(options.runs)
    from handiwork.report import figure, page  # these load Matplotlib

    with new_file(out) as draft:
        if format_ in FIGURE_FORMATS:
            x = "seconds" if options.against == "minutes" else "env_steps"
            draft.write_bytes(figure.draw(groups, x, format_))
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
