"""NVIDIA GPUs: libNVVM and nvJitLink compile, and the CUDA driver launches."""

from kernelfold.backends.base import Device
from kernelfold.backends.nvidia.compiler import NvidiaCompiler
from kernelfold.environment import Settings

compiler_for = NvidiaCompiler


def open_device(settings: Settings) -> Device:
    from kernelfold.backends.nvidia.device import NvidiaDevice
    from kernelfold.backends.nvidia.driver import CudaDriver

    driver = CudaDriver()
    return NvidiaDevice(driver, NvidiaCompiler(driver.arch), settings)
