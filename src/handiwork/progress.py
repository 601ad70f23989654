"""Progress on standard error: a live bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Mapping
from types import TracebackType
from typing import Self

from rich.columns import Columns
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_SECONDS_BETWEEN_LINES = 5.0


class Progress:
    """One piece of work under way. Use it as a context manager."""

    def __init__(self, label: str, shown: bool = True) -> None:
        self._label = label
        self._shown = shown
        self._live: Live | None = None
        self._printed = time.monotonic()
        self._first: tuple[float, float] | None = None  # the first update's time and fraction

    def __enter__(self) -> Self:
        console = Console(stderr=True)
        if self._shown and console.is_interactive:
            self._live = Live(
                Text(self._label), console=console, auto_refresh=False, redirect_stdout=False
            )
            self._live.start(refresh=True)
        elif self._shown:
            print(self._label, file=sys.stderr, flush=True)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._live is not None:
            self._live.stop()

    def say(self, text: str) -> None:
        """Print a line that stays, above the bar."""
        if self._shown:
            print(text, file=sys.stderr, flush=True)

    def update(self, done: float, note: str, rates: Mapping[str, float] | None = None) -> None:
        """Show the fraction ``done``, the time left, a ``note`` and a percentage for each name."""
        now = time.monotonic()
        done = min(done, 1.0)
        status = f"{done:4.0%}  {note}"
        # Measured from the first update, since the time before it goes to setting up.
        if self._first is None:
            self._first, self._printed = (now, done), now
        since, done_then = self._first
        if done_then < done < 1.0:
            minutes, seconds = divmod(round((now - since) * (1 - done) / (done - done_then)), 60)
            status += f"  {minutes}:{seconds:02} left"
        cells = [f"{task} {rate:.0%}" for task, rate in (rates or {}).items()]
        if self._live is not None:
            line = Table.grid(padding=(0, 1))
            line.add_row(Text(self._label), ProgressBar(1.0, done, width=16), Text(status))
            table = Columns([Text(cell) for cell in cells], equal=True, padding=(0, 3))
            self._live.update(Group(line, table), refresh=True)
        elif self._shown and (done == 1.0 or now - self._printed >= _SECONDS_BETWEEN_LINES):
            self._printed = now
            print(f"{self._label}: {status}", *cells, sep=" | ", file=sys.stderr, flush=True)
