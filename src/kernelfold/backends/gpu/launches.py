"""Launching a loaded function. A launch that nobody measures costs only the driver's launch call."""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable
from typing import Any

from kernelfold.backends.base import Device, Launch, Recorder
from kernelfold.backends.gpu import ir
from kernelfold.backends.gpu.driver import DeviceFunction, Driver, DriverError
from kernelfold.backends.gpu.streams import canonical, stream_handle
from kernelfold.backends.gpu.timer import Timer
from kernelfold.compiler import abi
from kernelfold.compiler.unit import Unit
from kernelfold.errors import LaunchError, LaunchRefused


class LaunchWrapper:
    """What surrounds the launch call, whether that is ours or another runtime's."""

    def __init__(
        self,
        device: Device,
        driver: Driver,
        timer: Timer,
        function: DeviceFunction,
        name: str,
        record: Recorder,
    ) -> None:
        self._device, self._driver, self._timer = device, driver, timer
        self._function, self._name, self._record = function, name, record
        self._allowed_shared = 0
        self._has_stack = not function.stack

    def queue(self, launch: Launch, stream: int, call: Callable[[], None]) -> None:
        """Called inside `with driver:`."""
        if launch.shared_bytes > self._allowed_shared:
            self._allow_shared(launch.shared_bytes)
        is_measured = self._device.times_every_launch
        if not (is_measured or launch.stands_for):
            call()
        elif canonical(stream) and self._driver.is_capturing(stream):
            call()
            if is_measured:
                self._device.notify(
                    f"launches of {self._name} were captured into a graph, and are neither timed nor counted"
                )
        else:
            if is_measured and not self._has_stack:
                self._driver.reserve_stack(self._function.stack)
                self._has_stack = True
            self._timer.time(self._record, launch, stream, call, holds=is_measured)

    def _allow_shared(self, size: int) -> None:
        static, most = self._function.static_shared, self._driver.most_shared
        if static + size > most:
            raise LaunchError(
                f"{self._name}: {size} bytes of dynamic and {static} of static shared memory are over the "
                f"{most} that a block can have on {self._driver.name}"
            )
        self._driver.allow_shared(self._function, size)
        self._allowed_shared = size


class LoadedKernel(LaunchWrapper):
    """The `Program` of one of our binaries."""

    def __init__(
        self,
        device: Device,
        driver: Driver,
        timer: Timer,
        function: DeviceFunction,
        unit: Unit,
        record: Recorder,
    ) -> None:
        super().__init__(device, driver, timer, function, unit.name, record)
        self._unit = unit
        self._fault = driver.variable(function, ir.FAULT) if unit.options["debug"] else None
        # The driver copies the arguments during the call, so one buffer serves all launches.
        self._lock = threading.Lock()
        slots = unit.slots
        self._values = ctypes.create_string_buffer(struct.calcsize(slots))
        self._pointers = (ctypes.c_void_p * len(slots))(
            *(ctypes.addressof(self._values) + at for at in abi.slot_offsets(slots))
        )
        self._address = ctypes.addressof(self._pointers) if slots else 0
        #: The last launch, its stream's handle, and what makes it again.
        self._last: tuple[Launch | None, int, Any] = None, 0, None

    def __call__(self, launch: Launch, values: bytes) -> None:
        with self._lock, self._driver:
            known, stream, call = self._last
            if launch is not known:
                stream = stream_handle(launch.stream)
                self._last = launch, stream, (call := functools.partial(self._launch, launch, stream))
            self._values.raw = values
            self.queue(launch, stream, call)
            if self._fault:
                self._raise_fault(self._fault, stream)

    def _launch(self, launch: Launch, stream: int) -> None:
        try:
            self._driver.launch(self._function, launch, stream, self._address, self._unit.cooperative)
        except DriverError as error:
            raise LaunchRefused(f"{self._name}[{launch.grid}, {launch.block}]: {error}") from None

    def _raise_fault(self, address: int, stream: int) -> None:
        """A debug kernel is waited for, as in Numba."""
        fault = ctypes.create_string_buffer(abi.FAULT_RECORD.size)
        self._device.copy(ctypes.addressof(fault), address, len(fault), "to_host", stream)
        status, *place = abi.FAULT_RECORD.unpack(fault)
        if status:
            self._driver.clear(address, len(fault), stream)
            self._driver.wait_for_stream(stream)
            raise self._unit.exception(status, place[:3], place[3:])
