"""NVIDIA GPUs: libNVVM and nvJitLink compile, and the CUDA driver launches."""

from kernelfold.runtime.backends.base import Device
from kernelfold.runtime.backends.nvidia.compiler import NvidiaCompiler
from kernelfold.runtime.settings import Settings

compiler_for = NvidiaCompiler


def open_device(settings: Settings) -> Device:
    from kernelfold.runtime.backends.nvidia.device import NvidiaDevice
    from kernelfold.runtime.backends.nvidia.driver import CudaDriver

    driver = CudaDriver()
    return NvidiaDevice(driver, NvidiaCompiler(driver.arch), settings)
