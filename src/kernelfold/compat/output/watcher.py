"""Seeing each copy that a script makes from the device.

Every run that the driver measures keeps digests of them. An untimed run also records them whole.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.cuda.cudadrv import devicearray
from numba.cuda.cudadrv import driver as numba_driver

from kernelfold.compat.output import seeds
from kernelfold.compat.output.digests import Digest
from kernelfold.compat.output.reach import Reach
from kernelfold.compat.output.recorder import Recorder
from kernelfold.frontends.numba_cuda.libraries import is_library, users_frame
from kernelfold.protocol.recording import Freedom
from kernelfold.runtime import arrays, loans, session
from kernelfold.runtime.binder import HostValue, type_of
from kernelfold.runtime.kernel import Kernel
from kernelfold.runtime.loans import Extent, Loan, extent_of, view_at

#: A kernel's name, and the position of an argument, which may be inside tuples.
Place = tuple[Any, ...]

_MOST_READ_AT_THE_END = 64
_copy_unwatched = arrays.DeviceArray.copy_to_host


class Watcher:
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
        self._uncopied: dict[tuple[str, Extent | None], Loan] = {}
        self._further: dict[tuple[str, Extent | None], Loan] = {}
        self._lock = threading.RLock()

    def install(self) -> None:
        seeds.fix()
        base, array = devicearray.DeviceNDArrayBase, devicearray.DeviceNDArray
        base.copy_to_host = self._watching(base.copy_to_host)
        array._do_getitem = self._watching(array._do_getitem)
        ours: Any = arrays.DeviceArray
        ours.copy_to_host = self._watching(_copy_unwatched)
        for kind in (base, ours):
            kind.__cuda_array_interface__ = property(self._exporting(kind.__cuda_array_interface__.fget))
        Kernel._launch_with_copies = self._borrowing(Kernel._launch_with_copies)  # type: ignore[method-assign]
        if self._recorder:
            base.copy_to_device = self._following(base.copy_to_device)
            ours.copy_to_device = self._following(ours.copy_to_device)
            Kernel._launch = self._following_launches(Kernel._launch)  # type: ignore[method-assign]
        manager = numba_driver.NumbaCUDAMemoryManager
        manager.memalloc = self._clearing(manager.memalloc)
        self._state.report.is_watched = True
        self._state.before_report.append(self._report)
        os.register_at_fork(after_in_child=self._start_afresh)

    def copied_in(self, host: np.ndarray, array: arrays.DeviceArray) -> None:
        if self._recorder:
            self._reach.overwritten(array._extent, self._reach.of(extent_of(host)))

    def copy_back(self, array: arrays.DeviceArray, host: np.ndarray, place: Place, stream: Any) -> None:
        _copy_unwatched(array, host, stream)
        self._add(label_of(place), host, self._reach.copied_to_host(array._extent, host))

    def read_at_the_end(self, loan: Loan, label: str) -> None:
        """For what reaches the host unseen: mapped and managed arrays, and those of other libraries."""
        key = label, extent_of(loan.view)
        if key in self._uncopied or len(self._uncopied) < _MOST_READ_AT_THE_END:
            self._uncopied[key] = loan
        elif self._recorder:
            # Holding on to all would fill the memory, so the oldest is recorded now.
            self._further[key] = loan
            if len(self._further) > _MOST_READ_AT_THE_END:
                session.synchronize()
                self._record_further(1)

    def _record_further(self, count: int) -> None:
        """These have no digests, for which a timed run would have to stop and copy them."""
        with self._lock, np.errstate(all="ignore"):
            for label, extent in list(self._further)[:count]:
                assert self._recorder
                for field, plain in _fields("", _values(self._further.pop((label, extent)))):
                    self._recorder.add(label, field, plain, self._reach.of(extent))

    def _add(self, label: str, values: np.ndarray, freedom: Freedom) -> None:
        with self._lock, np.errstate(all="ignore"):
            for field, plain in _fields("", values):
                self._digests.setdefault(label, Digest()).add(plain, freedom)
                if self._recorder:
                    self._recorder.add(label, field, plain, freedom)

    def _report(self) -> None:
        with self._lock:
            # A queue's own thread may send a worker's report while the worker's kernels are still writing.
            if threading.current_thread() is threading.main_thread():
                # After a kernel's fault, the GPU gives nothing back.
                if not self._state.report.wrong:
                    self._record_further(len(self._further))
                    for (label, extent), loan in self._uncopied.items():
                        self._add(label, _values(loan), self._reach.of(extent))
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
                host = np.asarray(result)
                freedom = self._reach.copied_to_host(_extent(array), host) if self._recorder else Freedom.NONE
                label = f"the copy at {_users_line()}"
                self._add(label, host, freedom)
                if copy is _copy_unwatched:
                    self._of_our_arrays.add(label)
            return result

        return watching

    def _exporting(self, interface: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Another library that takes an array has its own way to the host."""

        def exporting(array: Any) -> Any:
            described = interface(array)
            if not is_library(sys._getframe(1).f_globals.get("__name__")):
                view = view_at(described["data"][0], array.shape, array.dtype, array.strides, array)
                self.read_at_the_end(Loan(view, is_on_host=False), f"the array lent at {_users_line()}")
            return described

        return exporting

    def _borrowing(self, launch: Callable[..., None]) -> Callable[..., None]:
        """A `kf.jit` kernel borrows arrays here, where a script's kernel has done so in `passing`."""

        def borrowing(kernel: Kernel, configuration: Any, arguments: tuple[Any, ...]) -> None:
            launch(kernel, configuration, arguments)
            for loan, place in _loans((kernel.__name__,), arguments):
                self.read_at_the_end(loan, label_of(place))
                self._of_our_arrays.add(label_of(place))

        return borrowing

    def _following(self, copy: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(copy)
        def following(array: Any, ary: Any, *arguments: Any, **keywords: Any) -> None:
            copy(array, ary, *arguments, **keywords)
            self._reach.overwritten(_extent(array), self._reach.of(_extent(ary)))

        return following

    def _following_launches(self, launch: Callable[..., None]) -> Callable[..., None]:
        def following(kernel: Kernel, configuration: Any, *arguments: Any) -> None:
            launch(kernel, configuration, *arguments)
            # A launch with host arrays has made another with their copies.
            with contextlib.suppress(HostValue):
                self._reach.launched(kernel._overloads[tuple(map(type_of, arguments))], list(arguments))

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


def label_of(place: Place) -> str:
    return f"argument {'.'.join(str(at + 1) for at in place[1:])} of {place[0]}"


def _values(loan: Loan) -> np.ndarray:
    return loan.view if loan.is_on_host else _copy_unwatched(arrays.DeviceArray(loan.view, None))


def _users_line() -> str:
    frame = users_frame()[0]
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def _loans(place: Place, value: Any) -> Iterator[tuple[Loan, Place]]:
    if isinstance(value, tuple):
        for at, member in enumerate(value):
            yield from _loans((*place, at), member)
    elif not isinstance(value, arrays.DeviceArray) and loans.is_offered(value):
        yield loans.borrow(value), place


def _fields(name: str, values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Split records, whose fields have types of their own and whose padding is no part of them."""
    if not values.dtype.names:
        yield name, values
    for field in values.dtype.names or ():
        yield from _fields(f"{name}.{field}", values[field])


def _extent(array: Any) -> Extent | None:
    if isinstance(array, np.ndarray):
        return extent_of(array)
    if not isinstance(array, devicearray.DeviceNDArrayBase):
        return getattr(array, "_extent", None)
    address = array.device_ctypes_pointer.value or 0
    return extent_of(view_at(address, array.shape, array.dtype, array.strides))


#: This is the watcher of this process, if the driver measures it.
current: Watcher | None = None


def start_if_measured() -> None:
    global current
    state = session.current()
    if state.settings.report and state.settings.digests:
        current = Watcher(state)
        current.install()
