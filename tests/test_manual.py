"""Every command in the manual is one that the program takes."""

import re
import shlex
from pathlib import Path

import pytest
import tyro

from handiwork.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_COMMAND = re.compile(r"^(?:PYTHONPATH=examples |python run\.py )?handiwork (.+)$", re.MULTILINE)


class ParsedError(Exception):
    pass


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return _COMMAND.findall("".join(blocks).replace("\\\n", " "))


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_its_flags_exist_and_take_its_values(page, monkeypatch):
    def parse_only(*arguments, cli=tyro.cli, **options):
        cli(*arguments, **options)
        raise ParsedError

    monkeypatch.setattr(tyro, "cli", parse_only)
    monkeypatch.syspath_prepend(ROOT / "examples")
    for line in commands(page):
        with pytest.raises(ParsedError):
            main([word for word in shlex.split(line, comments=True) if word != "&"])
