"""A GPU of either vendor: memory, streams and launches, over that vendor's `Driver`."""

import contextlib
import ctypes
import functools
import gc
import struct
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from kernelfold.backends.base import Device, Direction, Launch, Memory, Program, Recorder
from kernelfold.backends.gpu import ir
from kernelfold.backends.gpu.compiler import GpuCompiler
from kernelfold.backends.gpu.driver import DeviceFunction, Driver, DriverError, OutOfMemoryError
from kernelfold.backends.gpu.gate import StreamGate
from kernelfold.backends.gpu.timer import Timer
from kernelfold.compiler import abi
from kernelfold.compiler.pipeline import Binary
from kernelfold.compiler.store import Artifact, Store
from kernelfold.compiler.unit import Unit
from kernelfold.environment import Settings
from kernelfold.errors import KernelfoldError, LaunchError
from kernelfold.files import digest

#: In `__cuda_array_interface__` and in both drivers, the default stream goes by this number too.
_LEGACY_STREAM = 1


class DeviceAllocation:
    def __init__(self, address: int) -> None:
        self.address = address


class GpuStream:
    """Other libraries take it by the `__cuda_stream__` protocol, or by `handle`."""

    def __init__(self, device: "GpuDevice", handle: int) -> None:
        self._device = device
        self.handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def synchronize(self) -> None:
        self._device.wait_for_stream(self.handle)


def stream_handle(stream: Any) -> int:
    """Return the handle of a stream of ours, Numba's, CuPy's or PyTorch's. A handle stays as it is."""
    if type(stream) is int:
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in ("cuda_stream", "ptr", "handle"):
        if hasattr(stream, name):
            return int(getattr(stream, name) or 0)
    if stream is None:
        return 0
    raise LaunchError(f"{stream!r} is not a stream; pass 0, or make one with kf.stream()")


def _canonical(stream: int) -> int:
    return 0 if stream == _LEGACY_STREAM else stream


class GpuDevice(Device):
    compiler: GpuCompiler

    def __init__(self, driver: Driver, compiler: GpuCompiler, settings: Settings) -> None:
        self.name, self.compiler, self.driver = driver.name, compiler, driver
        self._builds = Store(settings.build_dir, settings.store_limit)
        self.gate = StreamGate(driver, self._gate_image, lambda text: self.notify(text), settings.may_hold)
        self.timer = Timer(driver, self.gate, with_starts=settings.trace, holding=settings.measured)
        self._ordering = threading.Lock()
        #: Errors of finalisers, which have nobody to raise them to.
        self._unraised: list[DriverError] = []

    def _gate_image(self) -> bytes:
        """It is kept with the builds, so that no timed run compiles it, whatever the state of its caches."""
        name = f"{digest(self.compiler.target, self.compiler.identity)}.gate"
        return self._builds.get_or_make(name, lambda: Artifact(self.compiler.compile_gate(), {})).data

    def driver_versions(self) -> dict[str, str]:
        return self.driver.versions

    def allocate(self, size: int) -> Memory:
        self.gate.open()
        with self.driver:
            # An empty array gets an address too: drivers refuse a size of 0.
            size = max(size, 1)
            try:
                address = self.driver.allocate(size)
            except OutOfMemoryError:
                gc.collect()
                try:
                    address = self.driver.allocate(size)
                except OutOfMemoryError as error:
                    raise OutOfMemoryError(
                        f"{self.name} has no room for {size:,} more bytes: {error}"
                    ) from None
        return self._owning(DeviceAllocation(address), self.driver.free, address)

    def stream(self) -> GpuStream:
        with self.driver:
            handle = self.driver.new_stream()
        return self._owning(GpuStream(self, handle), self.driver.destroy_stream, handle)

    def _owning(self, owner: Any, give_back: Callable[[int], None], handle: int) -> Any:
        def finalise() -> None:
            try:
                self.gate.open()
                with self.driver:
                    give_back(handle)
            except DriverError as error:
                self._unraised.append(error)

        weakref.finalize(owner, finalise).atexit = False
        return owner

    def copy(self, destination: int, source: int, size: int, direction: Direction, stream: Any) -> None:
        handle = stream_handle(stream)
        if direction != "on_device":
            self.gate.open()
        with self.driver:
            self.driver.copy(destination, source, size, direction, handle)
            if direction != "on_device":
                self.driver.wait_for_stream(handle)
                self.timer.collect(everything=False)

    def require_reachable(self, address: int) -> None:
        with self.driver:
            why = self.driver.unreachable(address)
        if why:
            raise LaunchError(f"kernels on {self.name} cannot use the array at {address:#x}: {why}")

    def order(self, earlier: Any, later: Any) -> None:
        first = _canonical(stream_handle(earlier))
        if later is None:
            self.wait_for_stream(first)
        elif first != (second := _canonical(stream_handle(later))):
            with self._ordering, self.driver:
                self.driver.record(self._ordering_event, first)
                self.driver.queue_wait(second, self._ordering_event)

    @functools.cached_property
    def _ordering_event(self) -> Any:
        return self.driver.new_event()

    def wait_for_stream(self, handle: int) -> None:
        self.gate.open()
        with self.driver:
            self.driver.wait_for_stream(handle)
            self.timer.collect(everything=False)

    def synchronize(self) -> None:
        self.gate.open()
        with self.driver:
            self.driver.wait()
            self.timer.collect(everything=True)
        if self._unraised:
            first, self._unraised = self._unraised[0], []
            raise first

    @functools.cached_property
    def _scratch(self) -> Memory:
        return self.allocate(2 * self.driver.cache_bytes)

    def flush_cache(self) -> None:
        address = self._scratch.address
        with self.driver:
            self.driver.clear(address, 2 * self.driver.cache_bytes, 0)

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        usual, self.timer.holding = self.timer.holding, True
        try:
            yield
        finally:
            self.timer.holding = usual

    def time_queued(self, call: Callable[[], object], stream: Any) -> float:
        return self.timer.time_queued(call, stream_handle(stream))

    def load(self, binary: Binary, record: Recorder) -> Program:
        self.gate.open()
        with self.driver:
            function = self.driver.load(binary.code.data, binary.symbol, binary.unit.options)
            return _LoadedKernel(self, binary.unit, function, record)


class SharedMemory:
    """A function's allowance of dynamic shared memory, which grows as its launches need."""

    def __init__(self, driver: Driver, function: DeviceFunction, name: str) -> None:
        self._driver, self._function, self._name = driver, function, name
        self._allowed = 0

    def require(self, size: int) -> None:
        if size <= self._allowed:
            return
        static, most = self._function.static_shared, self._driver.most_shared
        if static + size > most:
            raise LaunchError(
                f"{self._name}: {size} bytes of dynamic and {static} of static shared memory are over the "
                f"{most} that a block can have on {self._driver.name}"
            )
        self._driver.allow_shared(self._function, size)
        self._allowed = size


class _LoadedKernel:
    def __init__(self, device: GpuDevice, unit: Unit, function: DeviceFunction, record: Recorder) -> None:
        self._device, self._unit, self._function, self._record = device, unit, function, record
        self._shared = SharedMemory(device.driver, function, unit.name)
        self._fault = device.driver.variable(function, ir.FAULT) if unit.options["debug"] else None
        # The driver copies the arguments during the call, so one buffer serves all launches.
        self._lock = threading.Lock()
        slots = unit.slots
        self._values = ctypes.create_string_buffer(struct.calcsize(slots))
        self._pointers = (ctypes.c_void_p * len(slots))(
            *(ctypes.addressof(self._values) + at for at in abi.slot_offsets(slots))
        )
        self._address = ctypes.addressof(self._pointers) if slots else 0

    def __call__(self, launch: Launch, values: bytes) -> None:
        driver, unit = self._device.driver, self._unit
        stream = stream_handle(launch.stream)
        with self._lock, driver:
            self._shared.require(launch.shared_bytes)
            self._values.raw = values
            call = (driver.launch, self._function, launch, stream, self._address, unit.cooperative)
            try:
                self._device.timer.time(self._record, launch, stream, *call)
            except DriverError as error:
                raise KernelfoldError(f"{unit.name}[{launch.grid}, {launch.block}]: {error}") from None
            if self._fault:
                self._raise_fault(self._fault, stream)

    def _raise_fault(self, address: int, stream: int) -> None:
        """A debug kernel is waited for, as in Numba."""
        fault = ctypes.create_string_buffer(abi.FAULT_RECORD.size)
        self._device.copy(ctypes.addressof(fault), address, len(fault), "to_host", stream)
        status, *place = abi.FAULT_RECORD.unpack(fault)
        if status:
            self._device.driver.clear(address, len(fault), stream)
            self._device.driver.wait_for_stream(stream)
            raise self._unit.exception(status, place[:3], place[3:])
