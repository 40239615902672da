"""How far a sweep has come: a bar on a terminal, and plain lines anywhere else."""

import datetime
import sys
import threading
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from kernelfold.text import printable

_SECONDS_BETWEEN_LINES = 0.2


class Display:
    """Its methods may be called from any thread."""

    def __init__(self, console: Console, total: int) -> None:
        self._total = total
        self._done = 0
        #: The first run also waits for the builds, and so the pace is that of the runs after it.
        self._first_ended: float | None = None
        self._paced = 0
        self._last_line = -_SECONDS_BETWEEN_LINES
        self._lock = threading.Lock()
        self._bar = Progress(
            BarColumn(bar_width=24),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}"),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
            console=console,
            expand=True,
            # Drawing takes a core from the program that is being timed, so do it seldom.
            refresh_per_second=1,
            transient=True,
            disable=not console.is_terminal or console.is_dumb_terminal,
        )
        self._task = self._bar.add_task("", total=total, left="")

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def notify(self, text: str) -> None:
        with self._lock:
            print(f"kernelfold: {printable(text)}", file=sys.stderr, flush=True)

    def skip(self, runs: int) -> None:
        """Runs made earlier count as done, but say nothing of the pace."""
        with self._lock:
            self._done += runs

    def advance(self, runs: int, text: str) -> None:
        with self._lock:
            self._done += runs
            now, left = time.monotonic(), ""
            if self._first_ended is None:
                self._first_ended = now if runs else None
            elif paced := self._paced + runs:
                self._paced, seconds = paced, (now - self._first_ended) / paced * (self._total - self._done)
                left = f"{datetime.timedelta(seconds=round(seconds))} left"
            if not self._bar.disable:
                self._bar.update(self._task, completed=self._done, description=printable(text), left=left)
            elif now - self._last_line >= _SECONDS_BETWEEN_LINES or self._done == self._total:
                self._last_line = now
                print(f"[{self._done}/{self._total}{left and ', '}{left}] {printable(text)}", flush=True)
