"""``handiwork export``."""

from handiwork.cli.flags import parse
from handiwork.exports.writing import Options, write_export


def main(arguments: list[str]) -> None:
    print(f"Saved in {write_export(parse(Options, arguments, 'export'))}")
