"""The calls of the CUDA driver that Numba's host code makes, answered by a `Device`."""

import contextlib
import ctypes
import functools
import itertools
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from cuda.bindings import driver as _binding

from kernelfold import environment
from kernelfold.backends.base import Device, Direction
from kernelfold.compat import heap
from kernelfold.compat.attributes import attribute
from kernelfold.compiler import abi
from kernelfold.errors import UnsupportedError
from kernelfold.frontends.common.package import Package
from kernelfold.runtime import session

_HOST_ALIGNMENT = 256
#: Only for a larger allocation is the host asked whether it has room.
SURE_TO_FIT = 1 << 28
_COPIES: dict[str, Direction] = {"HtoD": "to_device", "DtoH": "to_host", "DtoD": "on_device"}
_WITHOUT_EFFECT = ("cuMemHostRegister", "cuMemHostUnregister", "cuProfilerStart", "cuProfilerStop")
#: Recording an event waits for the device, so that each has happened by the time it is asked about.
_WITHOUT_EFFECT += ("cuEventQuery", "cuEventSynchronize", "cuStreamWaitEvent")  # type: ignore[assignment]
#: For a part of a call's name, this says what the program has asked for.
_REFUSED = {
    "Ipc": "sharing memory between processes (IPC)",
    "GetAddressRange": "asking for an allocation's extent, as for sharing it between processes (IPC),",
    "Peer": "access to another GPU's memory",
    "Graph": "a CUDA graph",
    "Occupancy": "this query of occupancy",
}

#: The device's streams, by the handles that Numba knows them by. Any other handle means the default stream.
_streams: dict[int, Any] = {}
#: Handles up to 2 name the default streams.
_handles = itertools.count(16)
installed = False


def _device() -> Device:
    return session.current().device


def stream_for(stream: Any) -> Any:
    """Return what the device takes in place of one of Numba's streams, or of its handle."""
    if not installed:
        return stream
    return _streams.get(int(getattr(stream, "handle", stream) or 0), 0)


class _Card:
    """Stands for `cuda.core.Device`."""

    compute_capability = abi.CAPABILITY
    uuid = "00000000-0000-0000-0000-000000000000"
    context = SimpleNamespace(handle=_binding.CUcontext(1), _handle=_binding.CUcontext(1))

    def __init__(self, number: int) -> None:
        self.device_id, self.name = number, _device().name

    def set_current(self) -> None:
        pass


class _Calls:
    def __init__(self, package: Package) -> None:
        self._error = package.driver.CudaAPIError
        self._memory: dict[int, Any] = {}
        self._events: dict[int, int | None] = {}

    def cuDriverGetVersion(self) -> int:
        return _binding.CUDA_VERSION

    def cuDeviceGetCount(self) -> int:
        return 1

    def cuDeviceGetAttribute(self, code: Any, number: int) -> int:
        return attribute(code.name.removeprefix("CU_DEVICE_ATTRIBUTE_"), _device().host_memory)

    def cuDeviceCanAccessPeer(self, number: int, peer: int) -> int:
        return 0

    def cuOccupancyMaxActiveBlocksPerMultiprocessor(
        self, function: Any, threads: int, dynamic_shared: int, flags: int = 0
    ) -> int:
        """`function` is an `introspection.DriverFunction`."""
        regs, shared, _, _, most_threads = function.attrs
        return abi.resident_blocks(threads, shared + dynamic_shared, regs) if threads <= most_threads else 0

    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags = cuOccupancyMaxActiveBlocksPerMultiprocessor

    def cuCtxGetCurrent(self) -> Any:
        return _Card.context.handle

    def cuCtxPopCurrent(self) -> Any:
        return _Card.context.handle

    def cuCtxPushCurrent(self, context: Any) -> None:
        """There is one context, and it is always current."""

    def cuCtxGetDevice(self) -> int:
        return 0

    def cuCtxSynchronize(self) -> None:
        _device().synchronize()

    def cuMemGetInfo(self) -> tuple[int, int]:
        if not _device().host_memory:
            raise UnsupportedError(f"kernelfold cannot tell how much memory {_device().name} has")
        return environment.available_and_total_memory()

    def cuMemAlloc(self, size: int) -> Any:
        if _device().host_memory and size > SURE_TO_FIT and size > self.cuMemGetInfo()[0]:
            code = _binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY
            raise self._error(code, f"the host has no room for {size:,} more bytes")
        memory = _device().allocate(size)
        self._memory[memory.address] = memory
        return _binding.CUdeviceptr(memory.address)

    def cuMemHostAlloc(self, size: int, flags: int) -> int:
        memory = np.zeros(size + _HOST_ALIGNMENT, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % _HOST_ALIGNMENT
        self._memory[address] = memory
        return address

    def cuMemAllocManaged(self, size: int, flags: int) -> Any:
        return _binding.CUdeviceptr(self.cuMemHostAlloc(size, flags))

    def cuMemHostGetDevicePointer(self, address: int, flags: int) -> Any:
        return _binding.CUdeviceptr(address)

    def cuMemFree(self, address: Any) -> None:
        del self._memory[int(address)]

    cuMemFreeHost = cuMemFree

    def cuMemsetD8(self, address: Any, byte: int, size: int, stream: Any = 0) -> None:
        source = np.full(size, byte & 0xFF, np.uint8)
        _copier("to_device")(address, source.ctypes.data, size, stream)

    cuMemsetD8Async = cuMemsetD8

    def cuStreamCreate(self, flags: int) -> Any:
        stream = _device().stream()
        # A GPU's stream keeps its own handle, by which `kf.jit` kernels and other libraries know it too.
        handle = getattr(stream, "handle", None) or next(_handles)
        _streams[handle] = stream
        return _binding.CUstream(handle)

    def cuStreamDestroy(self, handle: Any) -> None:
        del _streams[int(handle)]

    def cuStreamSynchronize(self, handle: Any) -> None:
        (stream_for(handle) or _device()).synchronize()

    def cuEventCreate(self, flags: int) -> Any:
        return _binding.CUevent(next(_handles))

    def cuEventDestroy(self, event: int) -> None:
        self._events.pop(event, None)

    def cuEventRecord(self, event: int, stream: Any) -> None:
        self.cuStreamSynchronize(stream)
        self._events[event] = time.perf_counter_ns()

    def cuEventElapsedTime(self, start: int, end: int) -> float:
        first, last = self._events.get(start), self._events.get(end)
        if first is None or last is None:
            code = _binding.CUresult.CUDA_ERROR_INVALID_HANDLE
            raise self._error(code, "both events must be recorded before their time is read")
        return (last - first) / 1e6


def _copier(direction: Direction) -> Callable[..., None]:
    def copy(destination: Any, source: Any, size: int, stream: Any = 0) -> None:
        if size:
            _device().copy(int(destination), int(source), size, direction, stream_for(stream))

    return copy


def _add_callback(stream: Any, callback: Callable[..., object], arg: Any = None) -> None:
    stream.synchronize()
    data = (stream, callback, arg)
    # Numba's wrapper turns an exception into a warning, and gives up one reference.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(data))
    stream._stream_callback(None, 0, data)


def _refuse(driver: Any, name: str) -> Any:
    if not name.startswith("cu"):
        raise AttributeError(name)
    what = next((what for part, what in _REFUSED.items() if part in name), "this call of NVIDIA's driver")
    raise UnsupportedError(f"{name}: {what} is not available on the {session.current().machine} machine")


def _refuse_module(*arguments: Any) -> None:
    caller = sys._getframe(1)
    if caller.f_code.co_name == "get_cufunc":
        raise UnsupportedError(
            f"the kernel {caller.f_locals['self'].name} was made by stock Numba's cuda.jit, before "
            "kernelfold took that over, and so needs an NVIDIA GPU; call kf.install() before it is defined"
        )
    raise UnsupportedError("loading a module of PTX or a cubin needs an NVIDIA GPU")


def _limit_pending_frees(manager: Any) -> None:
    """Numba puts off freeing up to a share of the memory, whose size only NVIDIA's driver tells."""
    manager.deallocations.memory_capacity = 1 << 30


def _the_context(package: Package, number: None) -> Any:
    """A program may have given it a new memory manager since the last call."""
    context = _card(package).get_primary_context()
    context.prepare_for_use()
    return context


@functools.cache
def _card(package: Package) -> Any:
    return package.devices.gpus[0]


@functools.cache
def install_on_first_use(package: Package) -> None:
    """Leave the choice of a machine until Numba first calls its driver, which is when it would start CUDA.

    Until then a program may set CUDA_VISIBLE_DEVICES, and fork workers that use the GPU.
    """
    numba_driver = package.driver
    usual = {name: vars(numba_driver.Driver)[name] for name in ("__getattr__", "ensure_initialized")}
    lock = threading.Lock()

    def settle() -> bool:
        with lock:
            if not usual:
                return installed
            if session.current().machine == "nvidia":
                numba_driver.Driver.__getattr__ = usual["__getattr__"]
            else:
                _install(package)
            numba_driver.Driver.ensure_initialized = usual["ensure_initialized"]
            usual.clear()
            return installed

    def get_attribute(driver: Any, name: str) -> Any:
        if not name.startswith("cu"):
            raise AttributeError(name)
        settle()
        return getattr(driver, name)

    def ensure_initialized(driver: Any) -> None:
        settle()
        driver.ensure_initialized()

    numba_driver.Driver.__getattr__ = get_attribute
    numba_driver.Driver.ensure_initialized = ensure_initialized
    if package.nrt:
        heap.install(package.nrt, settle)


def _install(package: Package) -> None:
    global installed
    installed = True
    numba_driver = package.driver
    calls, driver = _Calls(package), numba_driver.driver
    answers: dict[str, Any] = {name: getattr(calls, name) for name in dir(calls) if name.startswith("cu")}
    answers |= dict.fromkeys(_WITHOUT_EFFECT, lambda *arguments: None)
    for name, direction in _COPIES.items():
        answers[f"cuMemcpy{name}"] = answers[f"cuMemcpy{name}Async"] = _copier(direction)
    vars(driver).update(answers, is_initialized=True, initialization_error=None, pid=os.getpid())
    numba_driver.Driver.__getattr__ = _refuse
    numba_driver.ExperimentalDevice = _Card
    numba_driver._logger = logging.getLogger(numba_driver.__name__)
    numba_driver.Device.reset = lambda device: _device().synchronize()
    numba_driver.Context.create_module_image = _refuse_module
    numba_driver.Stream.add_callback = _add_callback
    numba_driver.NumbaCUDAMemoryManager.initialize = _limit_pending_frees
    # `cuda.is_available` asks for libNVVM too, which only NVIDIA's GPUs need.
    package.nvvm.is_available = lambda: True
    # There is one context, and it is always current. Numba would make sure of that in every call.
    runtime = package.devices._runtime
    runtime.ensure_context = contextlib.nullcontext
    runtime._get_or_create_context_uncached = functools.partial(_the_context, package)
