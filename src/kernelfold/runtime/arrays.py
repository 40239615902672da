"""Arrays in the device's memory."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold.backends.base import Device, Direction
from kernelfold.compiler.roles import ArgumentType
from kernelfold.extents import Extent, address_of, extent_of, offsets_spanned, view_at
from kernelfold.runtime import borrowing, session
from kernelfold.runtime.borrowing import Borrowed
from kernelfold.runtime.copies import ArgumentPlace
from kernelfold.runtime.geometry import NOWHERE, bound_array, bound_record
from kernelfold.user_code import is_library

#: For each attribute that a front end's own arrays have besides, what makes such an array of ours.
forwarded: "dict[str, Callable[[DeviceArray], object]]" = {}


def _of_view(name: str) -> Any:
    return property(operator.attrgetter(f"_view.{name}"))


class DeviceArray:
    """Its geometry is that of a NumPy array at the device's address, which NumPy slices but never reads.

    Only where the device's memory is the host's is that array read and written directly.
    """

    _bind = staticmethod(bound_array)

    def __init__(self, view: np.ndarray, owner: Any) -> None:
        self._view, self._owner, self._bound = view, owner, self._bind(view)

    shape, strides, dtype = _of_view("shape"), _of_view("strides"), _of_view("dtype")
    size, ndim, nbytes = _of_view("size"), _of_view("ndim"), _of_view("nbytes")

    @property
    def _argument_type(self) -> ArgumentType:
        return self._bound[0]

    @property
    def _extent(self) -> Extent | None:
        return None if self._bound[3] is NOWHERE else self._bound[3]

    @property
    def _address(self) -> int:
        return address_of(self._view)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        interface = self._view.__array_interface__
        # The consumer may use any stream, and cannot know on which ones work is still pending.
        state = session.current()
        state.device.synchronize()
        if state.copy_observers and not is_library(sys._getframe(1).f_globals.get("__name__")):
            view = view_at(self._address, self.shape, self.dtype, self.strides, self)
            for observer in state.copy_observers:
                observer.shared(Borrowed(view, is_on_host=False), None)
        return {**interface, "data": (self._address if self.size else 0, False), "stream": None, "version": 3}

    def __getattr__(self, name: str) -> Any:
        if name not in forwarded:
            raise AttributeError(f"a device array has no attribute {name!r}")
        return getattr(forwarded[name](self), name)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)}>"

    def __len__(self) -> int:
        return len(self._view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.copy_to_host(), dtype)

    def __getitem__(self, key: Any) -> Any:
        part = self._part(key)
        return part if part.ndim else part.copy_to_host()[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        part = self._part(key)
        if not (isinstance(value, DeviceArray) and (value.shape, value.dtype) == (part.shape, part.dtype)):
            value = np.broadcast_to(np.asarray(value, self.dtype), part.shape)
        part.copy_to_device(value)

    def _part(self, key: Any) -> "DeviceArray":
        keys = key if isinstance(key, tuple) else (key,)
        basic = [k if k is None or k is ... or isinstance(k, slice) else operator.index(k) for k in keys]
        # With an ellipsis, even a single element is a view.
        if ... not in basic:
            basic.append(...)
        return self._like(self._view[tuple(basic)])

    def _like(self, view: np.ndarray) -> "DeviceArray":
        return type(self)(view, self._owner)

    @property
    def T(self) -> "DeviceArray":
        return self._like(self._view.T)

    def view(self, dtype: Any) -> "DeviceArray":
        return self._like(self._view.view(dtype))

    def reshape(self, *shape: Any, order: Any = "C") -> "DeviceArray":
        """Return a view, or raise ValueError where that would take a copy."""
        return self._like(self._view.reshape(*shape, order=order, copy=False))

    def ravel(self, order: Any = "C") -> "DeviceArray":
        return self.reshape(-1, order=order)

    def copy_to_host(self, ary: np.ndarray | None = None, stream: Any = 0) -> np.ndarray:
        return self._copy_back(ary, stream, None)

    def _copy_back(self, ary: np.ndarray | None, stream: Any, place: ArgumentPlace | None) -> np.ndarray:
        state, copy = session.current(), self._copy_unobserved
        ary = (state.timed_copy(copy, "to_host", self.nbytes, stream) if state.timeline else copy)(
            ary, stream
        )
        for observer in state.copy_observers:
            observer.copied_to_host(self._extent, ary, place)
        return ary

    def _copy_unobserved(self, ary: np.ndarray | None = None, stream: Any = 0) -> np.ndarray:
        if ary is None:
            ary = np.empty(self.shape, self.dtype, order="F" if self._view.flags.fnc else "C")
        self._require_like(ary)
        device = session.current().device
        target = ary.reshape(self.shape, copy=False)
        if device.host_memory:
            np.copyto(target, self._view)
        elif self._same_dense_layout(target):
            device.copy(address_of(target), self._address, self.nbytes, "to_host", stream)
        elif self.size:
            np.copyto(target, self._download(stream)[1])
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        if not isinstance(ary, DeviceArray) and borrowing.is_offered(ary):
            borrowed = borrowing.borrow(ary)
            afterwards: list[Callable[[], object]] = []
            self.copy_to_device(
                borrowed.view if borrowed.is_on_host else from_borrowed(borrowed, stream, afterwards), stream
            )
            for hand_back in afterwards:
                hand_back()
            return
        source = ary._view if isinstance(ary, DeviceArray) else np.asarray(ary)
        self._require_like(source)
        self._fill(ary, source.reshape(self.shape, copy=False), stream)

    def _fill(self, ary: Any, source: np.ndarray, stream: Any) -> None:
        """`source` is `ary`, or its view, in this array's shape."""
        state, on_device = session.current(), isinstance(ary, DeviceArray)
        for observer in state.copy_observers:
            observer.copied_to_device(self._extent, extent_of(source))
        assign = self._assign
        if state.timeline:
            assign = state.timed_copy(assign, "on_device" if on_device else "to_device", self.nbytes, stream)
        assign(state.device, ary, source, stream)

    def _assign(self, device: Device, ary: Any, source: np.ndarray, stream: Any) -> None:
        on_device = isinstance(ary, DeviceArray)
        if device.host_memory:
            device.assign(self._view, source)
        elif self._same_dense_layout(source) and not (on_device and np.may_share_memory(source, self._view)):
            direction: Direction = "on_device" if on_device else "to_device"
            device.copy(self._address, address_of(source), self.nbytes, direction, stream)
        elif self._extent:
            span, mine = self._download(stream)
            np.copyto(mine, ary._copy_unobserved(stream=stream).reshape(self.shape) if on_device else source)
            device.copy(self._extent[0], span.ctypes.data, span.size, "to_device", stream)

    def _require_like(self, other: np.ndarray) -> None:
        if other.dtype != self._view.dtype:
            raise TypeError(f"incompatible dtype: {other.dtype} vs. {self.dtype}")
        if other.shape != self._view.shape and other.squeeze().shape != self._view.squeeze().shape:
            raise ValueError(f"incompatible shape: {other.shape} vs. {self.shape}")

    def _same_dense_layout(self, other: np.ndarray) -> bool:
        return bool(self.size) and any(self._view.flags[f] and other.flags[f] for f in ("C", "F"))  # type: ignore[index]

    def _download(self, stream: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return all the bytes from this array's first to its last, and this array within them."""
        assert self._extent
        span = session.current().device.download(*self._extent, stream)
        return span, np.ndarray(self.shape, self.dtype, span, self._address - self._extent[0], self.strides)


class DeviceRecord(DeviceArray):
    """One record, which kernels take by address."""

    _bind = staticmethod(bound_record)


def device_array(
    shape: Any, dtype: Any = np.float64, strides: Any = None, order: str = "C", stream: Any = 0
) -> DeviceArray:
    """Return an array on the device, like `numpy.empty`."""
    shape = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    dtype = np.dtype(dtype)
    if dtype.hasobject or min(shape, default=0) < 0:
        raise ValueError(f"a device array cannot have the shape {shape} and the dtype {dtype}")
    allocate = session.current().device.allocate
    if strides is not None:
        strides = tuple(strides if np.iterable(strides) else (strides,))
        low, high = offsets_spanned(shape, strides, dtype.itemsize) or (0, 0)
        memory = allocate(high - low)
        return DeviceArray(view_at(memory.address - low, shape, dtype, strides), memory)
    memory = allocate(math.prod(shape) * dtype.itemsize)
    if order == "F":
        return DeviceArray(view_at(memory.address, shape[::-1], dtype).T, memory)
    return DeviceArray(view_at(memory.address, shape, dtype), memory)


def device_array_like(ary: Any, stream: Any = 0) -> DeviceArray:
    """Return an array on the device with the shape, dtype and order of another."""
    view = (
        ary._view
        if isinstance(ary, DeviceArray)
        else borrowing.borrow(ary).view
        if borrowing.is_offered(ary)
        else ary
    )
    return device_array(view.shape, view.dtype, order="F" if view.flags.fnc else "C")


def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> DeviceArray:
    """Return a copy of a host array on the device, in a new array unless one is given to copy `to`.

    An array that is there already is not copied. Without `copy`, the result's elements are not set.
    """
    if to is not None:
        if copy:
            to.copy_to_device(obj, stream)
        return to
    if isinstance(obj, DeviceArray):
        return obj
    if borrowing.is_offered(obj):
        borrowed = borrowing.borrow(obj)
        if not borrowed.is_on_host:
            return from_borrowed(borrowed, None, [])
        obj = borrowed.view
    host = np.asarray(obj)
    array = device_array_like(host)
    if copy:
        array._fill(host, host, stream)
    return DeviceRecord(array._view, array._owner) if isinstance(obj, np.void) else array


def from_borrowed(borrowed: Borrowed, stream: Any, afterwards: list[Callable[[], object]]) -> DeviceArray:
    """Return another library's array for use on one stream or, with None, on any.

    Adds to `afterwards` what hands it back. Only host memory that kernels cannot reach is copied.
    """
    device = session.current().device
    if borrowed.is_on_host and not device.host_memory:
        return copy_for_launch(borrowed.view, stream, afterwards)
    array = DeviceArray(borrowed.view, None)
    if not borrowed.is_on_host and array._extent:
        _require_reachable(device, array._address)
    if borrowed.stream is not None and device.may_order(borrowed.stream, stream):
        device.order(borrowed.stream, stream)
        following = None if borrowed.is_next_stream_unknown else borrowed.stream
        afterwards.append(functools.partial(device.order, stream, following))
    return array


@functools.lru_cache(1024)
def _require_reachable(device: Device, address: int) -> None:
    """Asking the driver would take longer than a launch does."""
    device.require_reachable(address)


def copy_for_launch(value: Any, stream: Any, afterwards: list[Callable[[], object]]) -> DeviceArray:
    """Return a host array or record on the device, and add to `afterwards` what copies it back."""
    array = to_device(value, stream)
    host = np.asarray(value)
    if host.flags.writeable:
        afterwards.append(lambda: array.copy_to_host(host, stream))
    elif isinstance(value, np.ndarray):
        # A store would be lost, so the front end must refuse it.
        array._view.flags.writeable = False
        array = array._like(array._view)
    return array
