"""Seeing each copy that a script makes from the device.

Every run that the driver measures keeps digests of them. An untimed run also records them whole.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.compat import packages
from kernelfold.compat.output import seeds
from kernelfold.compat.output.reach import FollowAtomics, Reach
from kernelfold.extents import Extent, extent_of, view_at
from kernelfold.frontends.common.numba_objects import is_a
from kernelfold.frontends.common.package import Package
from kernelfold.outputs.arrays import fields
from kernelfold.outputs.digests import Digest
from kernelfold.outputs.recorder import Recorder
from kernelfold.outputs.recording_format import IMPLICIT
from kernelfold.outputs.tolerances import Nondeterminism
from kernelfold.runtime import arrays, session
from kernelfold.runtime.borrowing import Borrowed
from kernelfold.runtime.copies import ArgumentPlace
from kernelfold.user_code import is_library, users_frame

_MOST_READ_AT_THE_END = 64


class OutputObserver:
    """Fills the role `CopyObserver`, and patches Numba's arrays to report likewise."""

    def __init__(self, state: session.Session) -> None:
        self._state = state
        folder = state.settings.recording
        self._recorder = Recorder(folder) if folder else None
        #: Only a recording run follows atomics. The driver applies what that finds to the timed runs.
        self._reach = Reach()
        #: A `kf.jit` program that checks itself may make these copies only while it is verifying.
        self._of_our_arrays: set[str] = set()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._digests: dict[str, Digest] = {}
        self._uncopied: dict[tuple[str, Extent | None], Borrowed] = {}
        self._further: dict[tuple[str, Extent | None], Borrowed] = {}
        self._lock = threading.RLock()

    def install(self) -> None:
        seeds.fix()
        packages.for_each(self._watch)
        self._state.copy_observers.append(self)
        if self._recorder:
            self._state.hooks.append(functools.partial(FollowAtomics, self._reach))
        self._state.report.is_watched = True
        self._state.before_report.append(self._report)
        os.register_at_fork(after_in_child=self._start_afresh)

    def _watch(self, package: Package) -> None:
        base, array = package.devicearray.DeviceNDArrayBase, package.devicearray.DeviceNDArray
        base.copy_to_host = self._watching(base.copy_to_host)
        array._do_getitem = self._watching(array._do_getitem)
        base.__cuda_array_interface__ = property(self._exporting(base.__cuda_array_interface__.fget))
        if self._recorder:
            base.copy_to_device = self._following(base.copy_to_device)
        manager = package.driver.NumbaCUDAMemoryManager
        manager.memalloc = self._clearing(manager.memalloc)

    def copied_to_device(self, target: Extent | None, source: Extent | None) -> None:
        if self._recorder:
            self._reach.overwritten(target, self._reach.of(source))

    def copied_to_host(self, source: Extent | None, host: np.ndarray, place: ArgumentPlace | None) -> None:
        label = _label_of(place) if place else f"the copy at {_users_line()}"
        self._add_copy(label, source, host)
        if not place:
            self._of_our_arrays.add(label)

    def _add_copy(self, label: str, source: Extent | None, host: np.ndarray) -> None:
        self._add(
            label, host, self._reach.copied_to_host(source, host) if self._recorder else Nondeterminism.NONE
        )

    def shared(self, borrowed: Borrowed, place: ArgumentPlace | None) -> None:
        """Such memory is read when the program ends."""
        label = _label_of(place) if place else f"the array lent at {_users_line()}"
        if place and not place[0]._is_numbas:
            self._of_our_arrays.add(label)
        key = label, extent_of(borrowed.view)
        if key in self._uncopied or len(self._uncopied) < _MOST_READ_AT_THE_END:
            self._uncopied[key] = borrowed
        elif self._recorder:
            # Holding on to all would fill the memory, so the oldest is recorded now.
            self._further[key] = borrowed
            if len(self._further) > _MOST_READ_AT_THE_END:
                session.synchronize()
                self._record_further(1)

    def _record_further(self, count: int) -> None:
        """These have no digests, for which a timed run would have to stop and copy them."""
        with self._lock, np.errstate(all="ignore"):
            for label, extent in list(self._further)[:count]:
                assert self._recorder
                for field, plain in fields(_values(self._further.pop((label, extent)))):
                    self._recorder.add(label, field, plain, self._reach.of(extent))

    def _add(self, label: str, values: np.ndarray, nondeterminism: Nondeterminism) -> None:
        with self._lock, np.errstate(all="ignore"):
            for field, plain in fields(values):
                self._digests.setdefault(label, Digest()).add(plain, nondeterminism)
                if self._recorder:
                    self._recorder.add(label, field, plain, nondeterminism)

    def _report(self) -> None:
        with self._lock:
            # A queue's own thread may send a worker's report while the worker's kernels are still writing.
            if threading.current_thread() is threading.main_thread():
                # After a kernel's fault, the GPU gives nothing back.
                if not self._state.report.wrong:
                    self._record_further(len(self._further))
                    for (label, extent), borrowed in self._uncopied.items():
                        self._add(label, _values(borrowed), self._reach.of(extent))
                self._uncopied.clear()
            for label, digest in sorted(self._digests.items()):
                if not (self._state.checks_itself and label in self._of_our_arrays):
                    self._state.report.checks |= digest.checks(label)
            self._digests.clear()

    def _watching(self, copy: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(copy)
        def watching(array: Any, *arguments: Any, **keywords: Any) -> Any:
            result = copy(array, *arguments, **keywords)
            if isinstance(result, np.ndarray | np.generic):
                if vars(array).get("stream") or keywords.get("stream") or any(arguments[1:]):
                    # On a stream, the copy may still be under way.
                    session.synchronize()
                source = _extent(array) if self._recorder else None
                self._add_copy(f"the copy at {_users_line()}", source, np.asarray(result))
            return result

        return watching

    def _exporting(self, interface: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Another library that takes an array has its own way to the host."""

        def exporting(array: Any) -> Any:
            described = interface(array)
            if not is_library(sys._getframe(1).f_globals.get("__name__")):
                view = view_at(described["data"][0], array.shape, array.dtype, array.strides, array)
                self.shared(Borrowed(view, is_on_host=False), None)
            return described

        return exporting

    def _following(self, copy: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(copy)
        def following(array: Any, ary: Any, *arguments: Any, **keywords: Any) -> None:
            copy(array, ary, *arguments, **keywords)
            self.copied_to_device(_extent(array), _extent(ary))

        return following

    def _clearing(self, allocate: Callable[..., Any]) -> Callable[..., Any]:
        """What a kernel leaves unwritten must not differ from run to run. The CPU's memory comes cleared."""

        def clearing(manager: Any, size: int) -> Any:
            memory = allocate(manager, size)
            if self._state.machine != "cpu":
                memory.memset(0, stream=manager.context.get_default_stream())
            if self._recorder:
                self._reach.overwritten((memory.device_pointer_value, memory.device_pointer_value + size))
            return memory

        return clearing


def _label_of(place: ArgumentPlace) -> str:
    return f"{IMPLICIT}{'.'.join(str(at + 1) for at in place[1:])} of {place[0].__name__}"


def _values(borrowed: Borrowed) -> np.ndarray:
    return (
        borrowed.view if borrowed.is_on_host else arrays.DeviceArray(borrowed.view, None)._copy_unobserved()
    )


def _users_line() -> str:
    frame = users_frame()[0]
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _extent(array: Any) -> Extent | None:
    if isinstance(array, np.ndarray):
        return extent_of(array)
    if not is_a(array, "DeviceNDArrayBase"):
        return getattr(array, "_extent", None)
    address = array.device_ctypes_pointer.value or 0
    return extent_of(view_at(address, array.shape, array.dtype, array.strides))


def start_if_measured() -> None:
    state = session.current()
    if state.settings.report and state.settings.digests:
        OutputObserver(state).install()
