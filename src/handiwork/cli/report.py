"""``handiwork report``."""

from dataclasses import dataclass
from typing import Annotated

import tyro

from handiwork.cli.flags import parse
from handiwork.errors import InputError
from handiwork.extras import require
from handiwork.files import new_file, user_path
from handiwork.report.runs import find_groups
from handiwork.video.studio import Studio


@dataclass(frozen=True)
class Options:
    """Write one self-contained page about runs: handiwork report runs/* --out report.html"""

    runs: Annotated[tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="RUN...")]
    """Run folders, finished or not, or a folder that holds them."""
    out: Annotated[str, tyro.conf.arg(metavar="FILE.html")] = "report.html"
    """Where the page goes."""
    clips: bool = True
    """Film a success and a failure for each group of seeds."""


def main(arguments: list[str]) -> None:
    options, studio = parse(Options, arguments, "report"), Studio()
    out = user_path(options.out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, unlike {options.out!r}")
    require("report", "handiwork report")
    groups = find_groups(options.runs)
    from handiwork.report.page import render  # loads Matplotlib

    with new_file(out) as draft:
        page = render(groups, studio if options.clips else None)
        draft.write_text(page, encoding="utf-8", errors="replace")
    print(f"Saved in {out}")
