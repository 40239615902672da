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
        self._done = self._earlier = 0
        self._start = time.monotonic()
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
            self._earlier += runs

    def advance(self, runs: int, text: str) -> None:
        with self._lock:
            self._done += runs
            made, elapsed = self._done - self._earlier, time.monotonic() - self._start
            seconds = elapsed / made * (self._total - self._done) if made > 0 else None
            left = "" if seconds is None else f"{datetime.timedelta(seconds=round(seconds))} left"
            if not self._bar.disable:
                self._bar.update(self._task, completed=self._done, description=printable(text), left=left)
            elif elapsed - self._last_line >= _SECONDS_BETWEEN_LINES or self._done == self._total:
                self._last_line = elapsed
                print(f"[{self._done}/{self._total}{left and ', '}{left}] {printable(text)}", flush=True)
