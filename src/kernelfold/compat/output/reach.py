"""Which memory the atomic operations of a program's launches have reached so far."""

import weakref
from typing import Any

import numpy as np

from kernelfold.compiler import array_flow
from kernelfold.protocol.recording import Freedom
from kernelfold.runtime.arrays import arrays_in
from kernelfold.runtime.loans import Extent, extent_of
from kernelfold.runtime.overload import Overload


class Reach:
    def __init__(self) -> None:
        self._marks: dict[Extent, Freedom] = {}
        self._has_atomics: weakref.WeakKeyDictionary[Overload, bool] = weakref.WeakKeyDictionary()
        self._flows: weakref.WeakKeyDictionary[Overload, list[array_flow.Flow]] = weakref.WeakKeyDictionary()

    def of(self, extent: Extent | None) -> Freedom:
        freedom = Freedom.NONE
        for (low, high), mark in list(self._marks.items()):
            if extent and low < extent[1] and extent[0] < high:
                freedom |= mark
        return freedom

    def overwritten(self, extent: Extent | None, freedom: Freedom = Freedom.NONE) -> None:
        """Note that memory is new, or has been filled with a copy."""
        for low, high in list(self._marks):
            if extent and extent[0] <= low and high <= extent[1]:
                self._marks.pop((low, high), None)
        self._mark(extent, freedom)

    def copied_to_host(self, source: Extent | None, host: np.ndarray) -> Freedom:
        """The array may go back to the device. Its mark lasts as long as its memory does."""
        freedom, extent = self.of(source), extent_of(host)
        if freedom and extent and extent not in self._marks:
            weakref.finalize(
                host.base if isinstance(host.base, np.ndarray) else host, self._marks.pop, extent, None
            )
        self.overwritten(extent, freedom)
        return freedom

    def launched(self, overload: Overload, arguments: list[Any]) -> None:
        if overload not in self._has_atomics:
            self._has_atomics[overload] = array_flow.has_atomics(overload.policy.unit())
        extents = [array._extent for array in arrays_in(arguments)]
        before = [self.of(extent) for extent in extents]
        if not (self._has_atomics[overload] or any(before)):
            return
        if overload not in self._flows:
            self._flows[overload] = array_flow.flows(overload.policy.unit())
        # A signature may take an array's address alone, and then nothing is known of it.
        for at, (extent, flow) in enumerate(zip(extents, self._flows[overload], strict=False)):
            self._mark(extent, flow.freedom)
            for source in flow.sources - {at}:
                self._mark(extent, array_flow.after_computing(before[source]))

    def _mark(self, extent: Extent | None, freedom: Freedom) -> None:
        if extent and freedom:
            self._marks[extent] = self._marks.get(extent, Freedom.NONE) | freedom
