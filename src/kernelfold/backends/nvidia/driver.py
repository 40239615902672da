"""The CUDA driver API, through NVIDIA's bindings."""

import contextlib
import functools
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cuda.bindings import __version__ as bindings_version
from cuda.bindings import driver as cu

from kernelfold.backends.base import Direction, Launch
from kernelfold.backends.gpu.driver import DeviceFunction, Driver, DriverError, OutOfMemoryError
from kernelfold.backends.nvidia import installation
from kernelfold.compiler.unit import KernelOptions
from kernelfold.errors import KernelfoldError, MissingExtra

#: A block gets this much shared memory without asking.
_USUAL_SHARED = 48 * 1024
_CARVEOUTS = {"default": -1, "maxl1": 0, "maxshared": 100}
_USE_CUDA_12 = "install the CUDA 12 wheels (in a clone, `KERNELFOLD_CUDA=12 source setup/env.sh`)"
_EARLIER_KERNEL = "an earlier kernel went wrong; debug=True or the cpu machine may show where"
_ADVICE = {
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": "use a smaller block, or set launch_bounds or max_registers",
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE": "the blocks of such a grid must fit at once; use fewer",
    "CUDA_ERROR_ILLEGAL_ADDRESS": _EARLIER_KERNEL,
    "CUDA_ERROR_MISALIGNED_ADDRESS": _EARLIER_KERNEL,
    "CUDA_ERROR_LAUNCH_FAILED": _EARLIER_KERNEL,
}
_DEVICE, _FUNCTION, _POINTER = cu.CUdevice_attribute, cu.CUfunction_attribute, cu.CUpointer_attribute


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the first result of a driver call, if it has any."""
    status, *results = function(*arguments)
    if status:
        raise _error(function, status)
    return results[0] if results else None


def _error(function: Callable[..., Any], status: Any) -> DriverError:
    failed, text = cu.cuGetErrorString(status)
    message = f"{function.__name__} failed with {status.name}" + ("" if failed else f" ({text.decode()})")
    if status.name in _ADVICE:
        message += f"; {_ADVICE[status.name]}"
    return (OutOfMemoryError if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY else DriverError)(message)


def _driver_release() -> str:
    """Return a number such as 580.65.06. The driver's API gives only the CUDA release that it serves."""
    found = re.search(r"/libcuda\.so\.(\d{3,}[.\d]*)", Path("/proc/self/maps").read_text(errors="replace"))
    return found[1] if found else "of unknown release"


class _Thread(threading.local):
    def __init__(self) -> None:
        #: For each open `with driver:`, whether it pushed the context.
        self.has_pushed: list[bool] = []


class CudaDriver(Driver):
    """Uses the primary context, which Numba, CuPy and PyTorch share, of the current device or the first."""

    def __init__(self) -> None:
        try:
            call(cu.cuInit, 0)
            self._device = (
                call(cu.cuCtxGetDevice) if int(call(cu.cuCtxGetCurrent)) else call(cu.cuDeviceGet, 0)
            )
        except (DriverError, RuntimeError, OSError) as error:
            why = error if isinstance(error, DriverError) else "the driver's libcuda.so.1 cannot be loaded"
            raise KernelfoldError(
                f"there is no NVIDIA GPU to run on: {why}. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
            ) from None
        self.ordinal, self.count = int(self._device), call(cu.cuDeviceGetCount)
        mode = self._attribute(_DEVICE.CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)
        self.is_exclusive = mode == cu.CUcomputemode.CU_COMPUTEMODE_EXCLUSIVE_PROCESS
        self._thread = _Thread()
        self.name = call(cu.cuDeviceGetName, 256, self._device).partition(b"\0")[0].decode()
        major = self._attribute(_DEVICE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        minor = self._attribute(_DEVICE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        self.arch = f"sm_{major}{minor}"
        newest, rest = divmod(call(cu.cuDriverGetVersion), 1000)
        self._require_versions((newest, rest // 10), (major, minor))
        self.versions = {"NVIDIA driver": f"{_driver_release()} (CUDA {newest}.{rest // 10})"}
        self.cache_bytes = self._attribute(_DEVICE.CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)
        most_shared = self._attribute(_DEVICE.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        self.most_shared = max(most_shared, _USUAL_SHARED)

    def _attribute(self, attribute: Any) -> int:
        return call(cu.cuDeviceGetAttribute, attribute, self._device)

    def _require_versions(self, driver: tuple[int, int], capability: tuple[int, int]) -> None:
        installed = int(bindings_version.partition(".")[0])
        newest, minor = driver
        # A plain install has CUDA 13's bindings, whatever the card needs.
        kind = MissingExtra if newest >= 12 and not installation.has_wheels() else KernelfoldError
        if newest < installed:
            raise kind(
                f"the NVIDIA driver runs code from CUDA {newest}.{minor} at most, and CUDA {installed} "
                f"is installed; update the driver{f', or {_USE_CUDA_12}' if newest == 12 else ''}"
            )
        if installed >= 13 and capability < (7, 5):
            raise kind(f"CUDA {installed} cannot compile for {self.name} ({self.arch}); {_USE_CUDA_12}")

    @functools.cached_property
    def _context(self) -> int:
        """It is made on first use.

        The experiment driver asks only for the name, and must not occupy the card.
        """
        return int(call(cu.cuDevicePrimaryCtxRetain, self._device))

    def __enter__(self) -> None:
        # Every launch comes here, and `call` would double the time.
        status, handle = cu.cuCtxGetCurrent()
        if status:
            raise _error(cu.cuCtxGetCurrent, status)
        current, ours = int(handle), self._context
        if not current:
            # It stays current, as Numba and the CUDA runtime leave it.
            call(cu.cuCtxSetCurrent, ours)
        elif current != ours:
            call(cu.cuCtxPushCurrent, ours)
        self._thread.has_pushed.append(current not in (0, ours))

    def __exit__(self, *error: object) -> None:
        if self._thread.has_pushed.pop():
            call(cu.cuCtxPopCurrent)

    def allocate(self, size: int) -> int:
        return int(call(cu.cuMemAlloc, size))

    def allocate_mapped(self, size: int) -> tuple[int, int]:
        host = int(call(cu.cuMemHostAlloc, size, cu.CU_MEMHOSTALLOC_DEVICEMAP))
        return host, int(call(cu.cuMemHostGetDevicePointer, host, 0))

    def free(self, address: int) -> None:
        call(cu.cuMemFree, address)

    def copy(self, destination: int, source: int, size: int, direction: Direction, stream: int) -> None:
        copies = {
            "to_device": cu.cuMemcpyHtoDAsync,
            "to_host": cu.cuMemcpyDtoHAsync,
            "on_device": cu.cuMemcpyDtoDAsync,
        }
        call(copies[direction], destination, source, size, stream)

    def clear(self, address: int, size: int, stream: int) -> None:
        call(cu.cuMemsetD8Async, address, 0, size, stream)

    def unreachable(self, address: int) -> str | None:
        status, home = cu.cuPointerGetAttribute(_POINTER.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
        if not status and home == self.ordinal:
            return None
        with self:
            status, kind = cu.cuPointerGetAttribute(_POINTER.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address)
            if status == cu.CUresult.CUDA_ERROR_INVALID_VALUE:
                return "CUDA does not know this address"
            if status:
                raise _error(cu.cuPointerGetAttribute, status)
            if int(kind) != int(cu.CUmemorytype.CU_MEMORYTYPE_DEVICE):
                return None
            home = call(cu.cuPointerGetAttribute, _POINTER.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
            is_managed = call(cu.cuPointerGetAttribute, _POINTER.CU_POINTER_ATTRIBUTE_IS_MANAGED, address)
        if home == self.ordinal or is_managed:
            return None
        return (
            f"it is on GPU {home}, and this is GPU {self.ordinal}; a process launches on one GPU, so give "
            "each GPU a process, or choose one with CUDA_VISIBLE_DEVICES"
        )

    def load(self, image: bytes, symbol: str, options: KernelOptions) -> DeviceFunction:
        module = call(cu.cuModuleLoadData, image)
        function = self._function(module, call(cu.cuModuleGetFunction, module, symbol.encode()))
        carveout = options.get("shared_memory_carveout")
        if carveout is not None:
            percent = _CARVEOUTS[carveout.lower()] if isinstance(carveout, str) else carveout
            attribute = _FUNCTION.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT
            call(cu.cuFuncSetAttribute, function.handle, attribute, percent)
        return function

    def function_of(self, kernel: int) -> DeviceFunction:
        """Return the function of a CUkernel.

        This loads it, which would else happen between its first launch's events.
        """
        return self._function(None, call(cu.cuKernelGetFunction, kernel))

    def _function(self, module: Any, handle: Any) -> DeviceFunction:
        static = call(cu.cuFuncGetAttribute, _FUNCTION.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle)
        stack = call(cu.cuFuncGetAttribute, _FUNCTION.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, handle)
        return DeviceFunction(module, handle, static, stack)

    def unload(self, function: DeviceFunction) -> None:
        call(cu.cuModuleUnload, function.module)

    def most_resident_blocks(self, function: DeviceFunction, threads: int, shared_bytes: int) -> int:
        each = call(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor, function.handle, threads, shared_bytes)
        return each * self._attribute(_DEVICE.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)

    def reserve_stack(self, size: int) -> None:
        if size > call(cu.cuCtxGetLimit, cu.CUlimit.CU_LIMIT_STACK_SIZE):
            call(cu.cuCtxSetLimit, cu.CUlimit.CU_LIMIT_STACK_SIZE, size)

    def variable(self, function: DeviceFunction, name: str) -> int:
        return int(call(cu.cuModuleGetGlobal, function.module, name.encode()))

    def allow_shared(self, function: DeviceFunction, size: int) -> None:
        if function.static_shared + size > _USUAL_SHARED:
            attribute = _FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cu.cuFuncSetAttribute, function.handle, attribute, size)

    def launch(
        self, function: DeviceFunction, launch: Launch, stream: int, pointers: int, cooperative: bool
    ) -> None:
        (x, y, z), (tx, ty, tz), _, shared = launch
        if cooperative:
            call(cu.cuLaunchCooperativeKernel, function.handle, x, y, z, tx, ty, tz, shared, stream, pointers)
            return
        (status,) = cu.cuLaunchKernel(function.handle, x, y, z, tx, ty, tz, shared, stream, pointers, 0)
        if status:
            raise _error(cu.cuLaunchKernel, status)

    def new_stream(self) -> int:
        return int(call(cu.cuStreamCreate, int(cu.CUstream_flags.CU_STREAM_DEFAULT)))

    def destroy_stream(self, stream: int) -> None:
        call(cu.cuStreamDestroy, stream)

    def is_capturing(self, stream: int) -> bool:
        return bool(call(cu.cuStreamIsCapturing, stream))

    @contextlib.contextmanager
    def beside_captures(self) -> Iterator[None]:
        relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        usual = call(cu.cuThreadExchangeStreamCaptureMode, relaxed)
        try:
            yield
        finally:
            call(cu.cuThreadExchangeStreamCaptureMode, usual)

    def wait_for_stream(self, stream: int) -> None:
        call(cu.cuStreamSynchronize, stream)

    def wait(self) -> None:
        call(cu.cuCtxSynchronize)

    def new_event(self, is_timed: bool) -> Any:
        flags = cu.CUevent_flags
        return call(
            cu.cuEventCreate, int(flags.CU_EVENT_DEFAULT if is_timed else flags.CU_EVENT_DISABLE_TIMING)
        )

    def record(self, event: Any, stream: int) -> None:
        call(cu.cuEventRecord, event, stream)

    def queue_wait(self, stream: int, event: Any) -> None:
        call(cu.cuStreamWaitEvent, stream, event, 0)

    def has_happened(self, event: Any) -> bool:
        (status,) = cu.cuEventQuery(event)
        if status and status != cu.CUresult.CUDA_ERROR_NOT_READY:
            raise _error(cu.cuEventQuery, status)
        return not status

    def milliseconds(self, start: Any, end: Any) -> float:
        return call(cu.cuEventElapsedTime, start, end)
