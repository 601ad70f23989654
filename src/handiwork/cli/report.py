"""``handiwork report``."""

from handiwork.cli.flags import parse
from handiwork.cli.tables import print_table
from handiwork.reports.writing import Options, write_report


def main(arguments: list[str]) -> None:
    out, table = write_report(parse(Options, arguments, "report"))
    if table:
        print_table(table.lines)
        print(*table.notes, sep="\n")
    print(f"Saved in {out}")
