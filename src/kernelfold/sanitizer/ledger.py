"""One process's findings, which it keeps saved in case it crashes."""

import copy
import functools
import os
import time
from typing import Any

from kernelfold.runtime import workers
from kernelfold.runtime.session import Session
from kernelfold.sanitizer.findings import Finding, Findings

#: What is only counted is saved this often.
_SAVE_SECONDS = 0.5


class Ledger:
    def __init__(self, state: Session) -> None:
        assert state.settings.sanitize
        self._folder = state.settings.sanitize
        self._start_afresh()
        workers.call_before_any_end(self.save)
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self.findings, self._recent = Findings(), Findings()
        self._path = self._folder / f"{time.time_ns()}-{os.getpid()}.json"
        self._next_save, self._has_news = 0.0, False
        self._stream: Any = None

    def add(self, kernel: str, stream: Any, found: list[Finding]) -> None:
        """Hear of a launch."""
        self.findings.launches[kernel] = self.findings.launches.get(kernel, 0) + 1
        self._has_news = True
        if stream and self._stream not in (None, stream):
            self.could_not_check("races between launches on different streams, which ran one after another")
        self._stream = stream or self._stream
        for finding in found:
            self.add_finding(finding)
        if time.monotonic() >= self._next_save:
            self.save()

    def add_finding(self, finding: Finding) -> None:
        self._has_news = True
        self._recent.add(copy.copy(finding))
        if self.findings.add(finding):
            self.save()

    def could_not_check(self, what: str) -> None:
        if what not in self.findings.unchecked:
            self.findings.unchecked.append(what)
            self._has_news = True

    def take_recent(self) -> list[Finding]:
        """Return the errors since the last call."""
        recent, self._recent = self._recent, Findings()
        return recent.errors

    def save(self) -> None:
        if self._has_news and self._folder.is_dir():
            self.findings.save(self._path)
            self._has_news, self._next_save = False, time.monotonic() + _SAVE_SECONDS


of = functools.cache(Ledger)
