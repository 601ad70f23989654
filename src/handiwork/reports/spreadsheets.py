"""CSV files in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any


def as_csv(lines: Iterable[Iterable[Any]]) -> bytes:
    """With a byte-order mark, without which Excel does not take the file for UTF-8."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, line) for line in lines)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(cell: Any) -> Any:
    """An apostrophe before text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if re.fullmatch(r"-\d+\.?\d*(e[-+]\d+)?", cell) else f"'{cell}"
