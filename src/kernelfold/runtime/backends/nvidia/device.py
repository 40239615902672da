"""What an NVIDIA GPU adds to `GpuDevice`: stock Numba can launch on it."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from kernelfold.runtime.backends.base import Launch, Recorder
from kernelfold.runtime.backends.gpu.device import GpuDevice, SharedMemory, stream_handle
from kernelfold.runtime.backends.nvidia.compiler import NvidiaCompiler
from kernelfold.runtime.backends.nvidia.driver import CudaDriver
from kernelfold.runtime.store import Artifact

if TYPE_CHECKING:
    from kernelfold.runtime.frontend.stock import StockKernel


class NvidiaDevice(GpuDevice):
    compiler: NvidiaCompiler
    driver: CudaDriver

    def load_stock(self, dispatcher: Callable[[], Any], record: Recorder) -> Callable[..., None]:
        from kernelfold.runtime.frontend.stock import StockKernel

        self.gate.open()
        self.compiler.load_libraries()
        # Numba takes the context that it finds current.
        with self.driver:
            numba_kernel, argument_types = dispatcher()
            return _StockProgram(
                self, StockKernel(numba_kernel, argument_types), numba_kernel.__name__, record
            )


class _StockProgram:
    def __init__(self, device: NvidiaDevice, kernel: "StockKernel", name: str, record: Recorder) -> None:
        self._device, self._kernel, self._record = device, kernel, record
        #: For `Compiler.metrics`.
        self.binary, self.symbol = Artifact(kernel.cubin, {}), kernel.symbol
        self._shared = SharedMemory(device.driver, device.driver.function_of(kernel.handle), name)

    def __call__(self, launch: Launch, arguments: tuple[Any, ...]) -> None:
        stream = stream_handle(launch.stream)
        timed = functools.partial(self._device.timer.time, self._record, launch, stream)
        with self._device.driver:
            self._shared.require(launch.shared_bytes)
            self._kernel.launch((launch.grid, launch.block, stream, launch.shared_bytes), arguments, timed)
