"""Kernel times from a pair of events around each launch. No launch waits for the device."""

import collections
import functools
import threading
from collections.abc import Callable
from typing import Any

from kernelfold.backends.base import Launch, Recorder
from kernelfold.backends.gpu.driver import Driver
from kernelfold.backends.gpu.gate import StreamGate

#: After this many launches, the events of those that have ended are read and used again.
_BATCH = 256


class Timer:
    def __init__(self, driver: Driver, gate: StreamGate, with_starts: bool) -> None:
        self._driver, self._gate = driver, gate
        self._with_starts = with_starts
        self._lock = threading.Lock()
        self._spare: list[Any] = []
        self._pending: collections.deque[tuple[Any, Any, Launch, Recorder]] = collections.deque()
        self._launches = 0
        #: The last start that was read, and its time since the first one (ns).
        self._latest: Any = None
        self._clock = 0

    def time(
        self, record: Recorder, launch: Launch, stream: int, call: Callable[[], None], holds: bool
    ) -> None:
        """If it `holds`, the launch is queued behind the gate. That costs a second launch."""
        driver, spare = self._driver, self._spare
        # The lock keeps another thread's launch from coming between the two events.
        with self._lock:
            while len(spare) < 2:
                spare.append(driver.new_event(is_timed=True))
            start, end = spare[-2:]
            held = holds and self._gate.close(stream)
            try:
                driver.record(start, stream)
                call()
                driver.record(end, stream)
            finally:
                if held:
                    self._gate.open()
            del spare[-2:]
            self._pending.append((start, end, launch, record))
            self._launches += 1
        if self._launches % _BATCH == 0:
            self.collect(everything=False)

    def time_queued(self, call: Callable[[], object], stream: int) -> float:
        """Return the seconds of all that another library queues, held and timed as one launch is.

        This waits.
        """
        driver = self._driver
        try:
            with driver:
                start, end = self._library_events
                self._gate.close(stream)
                driver.record(start, stream)
            # Outside `with driver:`, since the library chooses its own context.
            call()
            with driver:
                driver.record(end, stream)
        finally:
            self._gate.open()
        with driver:
            driver.wait_for_stream(stream)
            return driver.milliseconds(start, end) / 1e3

    @functools.cached_property
    def _library_events(self) -> tuple[Any, Any]:
        return self._driver.new_event(is_timed=True), self._driver.new_event(is_timed=True)

    def collect(self, everything: bool) -> None:
        """Report launches that have ended, oldest first.

        `everything` looks past one that has not: another thread may have made it since the caller waited.
        """
        if not self._pending:
            return
        with self._lock, self._driver.beside_captures():
            running = []
            while self._pending:
                entry = self._pending.popleft()
                if self._driver.has_happened(entry[1]):
                    self._report(*entry)
                    continue
                running.append(entry)
                if not everything:
                    break
            self._pending.extendleft(reversed(running))

    def _report(self, start: Any, end: Any, launch: Launch, record: Recorder) -> None:
        duration = round(self._driver.milliseconds(start, end) * 1e6)
        if self._with_starts:
            # The driver answers in single precision, so each start is measured from the one before.
            if self._latest is not None:
                self._clock += round(self._driver.milliseconds(self._latest, start) * 1e6)
            start, self._latest = self._latest, start
        self._spare += [end] if start is None else [start, end]
        record(launch, self._clock, duration)
