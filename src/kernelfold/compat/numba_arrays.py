"""Numba's device arrays as ours, and quicker ways to make the common ones.

A slice or an upload made here is a `DeviceNDArray` that has our array from the start. It gets Numba's
descriptions of its memory, which are slow to make, only when something asks for them.
"""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernelfold.compat import driver
from kernelfold.extents import view_at
from kernelfold.frontends.common.numba_objects import is_a
from kernelfold.frontends.common.package import Package
from kernelfold.runtime import arrays, session
from kernelfold.runtime.argument_types import PLAIN
from kernelfold.runtime.borrowing import Borrowed

#: Where `cuda.jit`'s kernels find an array's `geometry.Bound`. `kf.jit` borrows Numba's arrays instead.
BOUND = "_kernelfold_bound"

#: A number's dtype kind and an array's, for the pairs that a kernel converts as NumPy does.
_EXACTLY_AS_NUMPY = ("ii", "iu", "if", "ff")


class _Stock(NamedTuple):
    """What this module replaces in a package."""

    package: Package
    getitem: Callable[..., Any]
    setitem: Callable[..., None]


#: By the package's `DeviceNDArray`. Its subclasses are left as they are.
_stock: dict[type, _Stock] = {}


def install(package: Package) -> None:
    devicearray, kind = package.devicearray, package.devicearray.DeviceNDArray
    setattr(arrays.DeviceArray, BOUND, property(operator.attrgetter("_bound")))
    for name, make in {"gpu_data": _gpu_data, "_dummy": _dummy, "alloc_size": _alloc_size}.items():
        lazy = functools.cached_property(make)
        lazy.__set_name__(kind, name)
        setattr(kind, name, lazy)
    _stock[kind] = kind._kernelfold_stock = _Stock(package, kind.__getitem__, kind.__setitem__)
    kind.__getitem__, kind.__setitem__ = _getitem, _setitem
    devicearray.array_core = functools.partial(_array_core, devicearray.array_core)
    package.cuda.to_device = package.api.to_device = _quick_to_device(package, package.api.to_device)


def as_ours(array: Any) -> tuple[arrays.DeviceArray, Borrowed | None]:
    """Return our array over one of Numba's, and the terms of its use if it is another library's."""
    if found := vars(array).get("_kernelfold_view"):
        return found
    kind = arrays.DeviceRecord if is_a(array, "DeviceRecord") else arrays.DeviceArray
    address, data = array.device_ctypes_pointer.value or 0, array.gpu_data
    memory = view_at(address, array.shape, array.dtype, array.strides, data)
    owner, borrowed = getattr(data, "owner", None), None
    if isinstance(owner, Borrowed):
        borrowed = owner._replace(view=memory)
    elif not is_a(owner, "MemoryPointer", "OwnedPointer", "NoneType"):
        borrowed = Borrowed(memory, is_on_host=False)
    array._kernelfold_view = found = kind(memory, data), borrowed
    return found


def admit(array: Any, ours: arrays.DeviceArray) -> None:
    """Let later launches take one of Numba's own arrays as it is."""
    device = session.current().device
    # Numba knows where it allocated, which saves asking the driver.
    if array.size and not driver.installed and ours._owner.context.device.id != device.ordinal:
        device.require_reachable(ours._address)
    setattr(array, BOUND, ours._bound)


def _as_numbas(kind: Any, ours: arrays.DeviceArray, stream: Any, is_admitted: bool) -> Any:
    array, view = kind.__new__(kind), ours._view
    array.__dict__ = {
        "shape": view.shape,
        "strides": view.strides,
        "dtype": view.dtype,
        "ndim": view.ndim,
        "size": view.size,
        "stream": stream,
        "_kernelfold_view": (ours, None),
    }
    if is_admitted:
        array._kernelfold_bound = ours._bound
    return array


def _getitem(array: Any, key: Any) -> Any:
    """Elements, empty parts, backward steps and errors are left to Numba, whose ways are not NumPy's."""
    if type(array) in _stock and (dropped := _axes_dropped(key)) is not None:
        ours, borrowed = as_ours(array)
        view = ours._view
        if not borrowed and view.ndim > dropped and 0 not in view.strides:
            try:
                part = view[key]
            except IndexError:
                return array._kernelfold_stock.getitem(array, key)
            if part.size:
                is_admitted = driver.installed or BOUND in vars(array)
                return _as_numbas(
                    type(array), arrays.DeviceArray(part, ours._owner), array.stream, is_admitted
                )
    return array._kernelfold_stock.getitem(array, key)


def _setitem(array: Any, key: Any, value: Any) -> None:
    """Numba compiles a kernel to assign a number. A run that is reported keeps it, as a GPU would run it."""
    state = session.current()
    is_quick = driver.installed and state.device.host_memory and not (state.settings.report or state.timeline)
    is_plain = type(array) in _stock and type(value) in PLAIN and _axes_dropped(key) is not None
    if is_quick and is_plain and np.asarray(value).dtype.kind + array.dtype.kind in _EXACTLY_AS_NUMPY:
        with np.errstate(over="ignore"):
            as_ours(array)[0][key] = np.asarray(value).astype(array.dtype)
    else:
        array._kernelfold_stock.setitem(array, key, value)


def _array_core(usual: Callable[[Any], Any], array: Any) -> Any:
    """Numba slices both sides of a copy several times, to drop the broadcast axes that few arrays have."""
    return usual(array) if 0 in (array.strides or ()) else array


def _axes_dropped(key: Any) -> int | None:
    """Return how many integers it has, or None unless all the rest are slices that step forward."""
    count = 0
    for index in key if type(key) is tuple else (key,):
        if type(index) is int or isinstance(index, np.integer):
            count += 1
        elif type(index) is not slice or (index.step is not None and index.step <= 0):
            return None
    return count


def _quick_to_device(package: Package, usual: Callable[..., Any]) -> Callable[..., Any]:
    numba_driver, kind = package.driver, package.devicearray.DeviceNDArray

    class Allocation(numba_driver.MemoryPointer):  # type: ignore[name-defined]
        """It waits with Numba's own to be freed, so that `cuda.defer_cleanup` holds for it."""

        def __init__(self, context: Any, size: int) -> None:
            self._memory = session.current().device.allocate(size)
            self.address = self._memory.address
            super().__init__(context, numba_driver.binding.CUdeviceptr(self.address), size)

        def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
            if "context" in vars(self) and not is_finalizing():
                self.context.memory_manager.deallocations.add_item(id, self._memory, self.size)

    @functools.wraps(usual)
    def to_device(obj: Any, stream: Any = 0, copy: bool = True, to: Any = None) -> Any:
        is_plain = type(obj) is np.ndarray and obj.flags.forc and not obj.dtype.hasobject
        if is_plain and driver.installed and copy and to is None and 0 < obj.nbytes <= driver.SURE_TO_FIT:
            context = package.devices.get_context()
            if type(context.memory_manager) is numba_driver.NumbaCUDAMemoryManager:
                memory = Allocation(context, obj.nbytes)
                ours = arrays.DeviceArray(view_at(memory.address, obj.shape, obj.dtype, obj.strides), memory)
                ours._fill(obj, obj, stream and driver.stream_for(stream))
                return _as_numbas(kind, ours, stream, is_admitted=True)
        return usual(obj, stream, copy, to)

    return to_device


def _gpu_data(array: Any) -> Any:
    ours, _ = array._kernelfold_view
    start = int(ours._owner.device_pointer)
    return ours._owner.view(*(end - start for end in ours._extent))


def _dummy(array: Any) -> Any:
    dummyarray = array._kernelfold_stock.package.dummyarray
    return dummyarray.Array.from_desc(0, array.shape, array.strides, array.dtype.itemsize)


def _alloc_size(array: Any) -> int:
    numba_driver = array._kernelfold_stock.package.driver
    return numba_driver.memory_size_from_info(array.shape, array.strides, array.dtype.itemsize)
