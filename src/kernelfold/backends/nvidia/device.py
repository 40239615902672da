"""What an NVIDIA GPU adds to `GpuDevice`: stock Numba can launch on it."""

import functools
from collections.abc import Callable

from kernelfold.backends.base import ForeignProgram, Launch, Recorder
from kernelfold.backends.gpu.device import GpuDevice, SharedMemory, stream_handle
from kernelfold.backends.nvidia.compiler import NvidiaCompiler
from kernelfold.backends.nvidia.driver import CudaDriver
from kernelfold.compiler.roles import ForeignKernel
from kernelfold.compiler.store import Artifact


class NvidiaDevice(GpuDevice):
    runs_foreign_kernels = True
    compiler: NvidiaCompiler
    driver: CudaDriver

    def load_foreign(self, compile: Callable[[], ForeignKernel], record: Recorder) -> ForeignProgram:
        self.gate.open()
        self.compiler.load_libraries()
        # Numba takes the context that it finds current.
        with self.driver:
            return _TimedKernel(self, compile(), record)


class _TimedKernel:
    def __init__(self, device: NvidiaDevice, kernel: ForeignKernel, record: Recorder) -> None:
        self._device, self._kernel, self._record = device, kernel, record
        self.code, self.symbol = Artifact(kernel.cubin, {}), kernel.symbol
        self._shared = SharedMemory(device.driver, device.driver.function_of(kernel.handle), kernel.name)

    def __call__(self, launch: Launch, arguments: tuple[object, ...]) -> None:
        stream = stream_handle(launch.stream)
        timed = functools.partial(self._device.timer.time, self._record, launch, stream)
        with self._device.driver:
            self._shared.require(launch.shared_bytes)
            self._kernel.launch((launch.grid, launch.block, stream, launch.shared_bytes), arguments, timed)
