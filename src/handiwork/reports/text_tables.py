"""Tables as Markdown and as LaTeX, in which text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the \\ that ends a row, these two would be its options
    "*": "{*}",
}


class Table(NamedTuple):
    lines: Sequence[Sequence[str]]  # the header first
    title: str = ""
    notes: Sequence[str] = ()


def as_markdown(tables: Iterable[Table]) -> bytes:
    parts = []
    for lines, title, notes in tables:
        rows = ["| " + " | ".join(map(_markdown, line)) + " |" for line in lines]
        rows.insert(1, "|---" * len(lines[0]) + "|")
        parts += [
            *[f"**{_markdown(title)}**"] * bool(title),
            "\n".join(rows),
            *map(_markdown, notes),
        ]
    return ("\n\n".join(parts) + "\n").encode(errors="replace")


def as_latex(tables: Iterable[Table]) -> bytes:
    """A ``tabular`` for each, which needs no package. Titles and notes are comments."""
    parts = []
    for lines, title, notes in tables:
        header, *rows = (" & ".join(map(_latex, line)) + r" \\" for line in lines)
        comments = [f"% {_latex(text)}" for text in (title, *notes) if text]
        begin = r"\begin{tabular}{l" + "r" * (len(lines[0]) - 1) + "}"
        rule = r"\hline"
        parts.append(
            "\n".join([*comments, begin, rule, header, rule, *rows, rule, r"\end{tabular}"])
        )
    return ("\n\n".join(parts) + "\n").encode(errors="replace")


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return "".join(_LATEX.get(mark, mark) for mark in " ".join(text.split()))
