"""`cupy.cuda`: streams, events and the runtime's queries."""

import contextlib
import contextvars
from collections.abc import Callable
from typing import Any

from kernelfold.stand_ins import device
from kernelfold.stand_ins.cupy import lacking, memory

_CUDA_VERSION = 13000


class Event(device.Event):
    done = True

    def __init__(self, block: bool = False, disable_timing: bool = False, interprocess: bool = False) -> None:
        super().__init__(has_timing=not disable_timing)


class Stream(device.Stream):
    """Its handle is the default stream's, which kernels know."""

    _entered = contextvars.ContextVar("cupy_streams", default=())
    null: "Stream"
    ptds: "Stream"
    ptr, device_id, done = 0, 0, True

    def __init__(self, null: bool = False, non_blocking: bool = False, ptds: bool = False) -> None:
        self.is_non_blocking = non_blocking

    use = device.Stream._make_current

    def record(self, event: Event | None = None) -> Event:
        event = event or Event(disable_timing=True)
        event.record()
        return event

    def launch_host_func(self, callback: Callable[[Any], object], arg: Any) -> None:
        callback(arg)

    def begin_capture(self, mode: Any = None) -> None:
        lacking.refuse("cupy.cuda.Stream.begin_capture")


class ExternalStream(Stream):
    def __init__(self, ptr: int, device_id: int = -1) -> None:
        self.ptr = ptr


Stream.null, Stream.ptds = Stream(), Stream()


def _streams() -> dict[str, Any]:
    return {
        **{each.__name__: each for each in (Event, Stream, ExternalStream)},
        "get_current_stream": lambda device_id=-1: Stream._current(Stream.null),
        "get_elapsed_time": Event._milliseconds_until,
    }


def _devices() -> dict[str, Any]:
    return {"Device": memory.Device, "get_device_id": lambda: 0}


def _memory() -> dict[str, Any]:
    names = "MemoryPointer", "UnownedMemory", "MemoryPool"
    return {
        **{name: getattr(memory, name) for name in names},
        **dict.fromkeys(("alloc", "malloc_managed"), memory.pool.malloc),
        "set_allocator": device.nothing,
        "using_allocator": lambda allocator=None: contextlib.nullcontext(),
    }


def _pinned_memory() -> dict[str, Any]:
    return {
        "PinnedMemoryPool": memory.PinnedMemoryPool,
        "alloc_pinned_memory": memory.pinned_pool.malloc,
        "set_pinned_memory_allocator": device.nothing,
    }


def _cuda() -> dict[str, Any]:
    return _streams() | _devices() | _memory() | _pinned_memory() | {"is_available": lambda: True}


def _properties(number: int) -> dict[str, Any]:
    memory.Device(number).use()
    return device.properties()


def _set_device(number: int) -> None:
    memory.Device(number).use()


def _runtime() -> dict[str, Any]:
    return {
        "CUDARuntimeError": memory.CUDARuntimeError,
        "is_hip": False,
        "getDeviceCount": lambda: 1,
        "getDevice": lambda: 0,
        "setDevice": _set_device,
        "getDeviceProperties": _properties,
        "memGetInfo": device.free_and_total_memory,
        **dict.fromkeys(("runtimeGetVersion", "driverGetVersion"), lambda: _CUDA_VERSION),
        **dict.fromkeys(("deviceSynchronize", "streamSynchronize"), device.nothing),
    }


MODULES: dict[str, Callable[[], dict[str, Any]]] = {
    "cupy.cuda": _cuda,
    "cupy.cuda.stream": _streams,
    "cupy.cuda.device": _devices,
    "cupy.cuda.memory": lambda: _memory() | {"OutOfMemoryError": memory.OutOfMemoryError},
    "cupy.cuda.pinned_memory": _pinned_memory,
    "cupy.cuda.runtime": _runtime,
    "cupy.cuda.nvtx": lambda: dict.fromkeys(
        ("Mark", "MarkC", "RangePush", "RangePushC", "RangePop"), device.nothing
    ),
    "cupy.cuda.profiler": lambda: dict.fromkeys(("start", "stop"), device.nothing),
    **dict.fromkeys(("cupy_backends", "cupy_backends.cuda", "cupy_backends.cuda.api"), dict),
    "cupy_backends.cuda.api.runtime": _runtime,
}
