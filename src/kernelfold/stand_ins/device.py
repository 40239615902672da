"""The one device that both stand-ins show. Its work is done when a call returns, so nothing has to wait."""

import contextvars
import sys
import time
import weakref
from typing import Any, ClassVar, Self

import numpy as np

from kernelfold import environment
from kernelfold.backends import cpuinfo
from kernelfold.compiler import abi
from kernelfold.runtime import borrowing


def properties() -> dict[str, Any]:
    """The keys are those of `cudaDeviceProp`."""
    return {
        "name": cpuinfo.name().encode(),
        "totalGlobalMem": free_and_total_memory()[1],
        "major": abi.CAPABILITY[0],
        "minor": abi.CAPABILITY[1],
        "multiProcessorCount": abi.SHOWN_MULTIPROCESSORS,
        "warpSize": 32,
        "maxThreadsPerBlock": abi.MOST_THREADS,
        "maxThreadsPerMultiProcessor": abi.MOST_RESIDENT_THREADS,
        "maxThreadsDim": abi.LARGEST_BLOCK,
        "maxGridSize": abi.LARGEST_GRID,
        "sharedMemPerBlock": abi.MOST_STATIC_SHARED,
        "sharedMemPerBlockOptin": abi.MOST_SHARED,
        "sharedMemPerMultiprocessor": abi.SHARED_OF_MULTIPROCESSOR,
        "regsPerBlock": abi.REGISTERS,
    }


def free_and_total_memory() -> tuple[int, int]:
    return environment.available_and_total_memory()


def require_the_device(number: int | None) -> None:
    if number:
        raise RuntimeError(f"invalid device ordinal {number}: kernelfold's stand-in has only device 0")


def nothing(*arguments: Any, **keywords: Any) -> None:
    """For waiting, annotating and emptying caches, none of which has anything to do here."""


def shared_memory_of(array: Any) -> np.ndarray:
    """Return a view of another library's device array, which a stand-in may then write."""
    view = borrowing.borrow(array).view
    # To import it would tell a child's start-up hook that the program uses kernelfold by itself.
    session = sys.modules.get("kernelfold.runtime.session")
    if session and session.current().settings.sanitize:
        # The sanitiser will not see those writes, and so must take all of it as written.
        session.current().device.assign(view, view.copy())
    return view


class MemoryInUse:
    """The bytes of a library's live arrays."""

    def __init__(self) -> None:
        self.now = self.peak = 0

    def add(self, owner: object, size: int) -> None:
        self.now += size
        self.peak = max(self.peak, self.now)
        weakref.finalize(owner, self._release, size).atexit = False

    def _release(self, size: int) -> None:
        self.now -= size

    def reset_peak(self) -> None:
        self.peak = self.now


class Event:
    """It reads the host's clock."""

    def __init__(self, has_timing: bool) -> None:
        self._has_timing, self._recorded = has_timing, 0.0

    def record(self, stream: Any = None) -> None:
        self._recorded = time.perf_counter()

    synchronize = nothing

    def _milliseconds_until(self, end: "Event") -> float:
        if not all(each._has_timing and each._recorded for each in (self, end)):
            raise RuntimeError("an elapsed time needs two events that have timing on, and were recorded")
        return (end._recorded - self._recorded) * 1e3


class Stream:
    """Each library's subclass has its own `_entered`, which holds the streams of the open `with` blocks."""

    _entered: ClassVar[contextvars.ContextVar[tuple[Any, ...]]]

    synchronize = wait_event = nothing

    def __enter__(self) -> Self:
        self._entered.set((*self._entered.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        self._entered.set(self._entered.get()[:-1])

    def _make_current(self) -> Self:
        self._entered.set((*self._entered.get()[:-1], self))
        return self

    @classmethod
    def _current(cls, default: Self) -> Self:
        return (default, *cls._entered.get())[-1]
