"""``handiwork report``."""

from dataclasses import dataclass
from typing import Annotated, Literal

import tyro

from handiwork.cli.flags import FIGURE_FORMATS, parse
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
    out: Annotated[str, tyro.conf.arg(metavar="FILE")] = "report.html"
    """The page, as .html; or one figure of the learning curves, as .pdf, .svg or .png."""
    against: Literal["steps", "minutes"] = "steps"
    """That figure's horizontal axis."""
    clips: bool = True
    """Film a success and a failure for each group of seeds."""


def main(arguments: list[str]) -> None:
    options, studio = parse(Options, arguments, "report"), Studio()
    out = user_path(options.out)
    if (format_ := out.suffix[1:].lower()) not in ("html", "htm", *FIGURE_FORMATS):
        endings = ", .".join(FIGURE_FORMATS)
        raise InputError(f"the report's name must end in .html, .{endings}, unlike {options.out!r}")
    require("report", "handiwork report")
    groups = find_groups(options.runs)
    from handiwork.report import figure, page  # these load Matplotlib

    with new_file(out) as draft:
        if format_ in FIGURE_FORMATS:
            x = "env_steps" if options.against == "steps" else "seconds"
            draft.write_bytes(figure.draw(groups, x, format_))
        else:
            text = page.render(groups, studio if options.clips else None)
            draft.write_text(text, encoding="utf-8", errors="replace")
    print(f"Saved in {out}")
