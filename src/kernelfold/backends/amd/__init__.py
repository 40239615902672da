"""AMD GPUs: llvmlite retargets the IR, ROCm's device libraries and lld complete it, and HIP launches."""

from kernelfold import extras
from kernelfold.backends.amd.compiler import AmdCompiler
from kernelfold.backends.base import Device
from kernelfold.backends.gpu.device import GpuDevice
from kernelfold.environment import Settings
from kernelfold.errors import KernelfoldError

compiler_for = AmdCompiler


def open_device(settings: Settings) -> Device:
    try:
        from kernelfold.backends.amd.driver import HipDriver
    except ImportError as error:
        raise KernelfoldError(
            f"launching on an AMD GPU needs ROCm and HIP's bindings ({error}); install ROCm 6.1 or later, "
            f"and {extras.remedy('amd')}"
        ) from None
    driver = HipDriver()
    compiler = AmdCompiler(driver.arch)
    if compiler.unlinked:
        raise KernelfoldError(f"kernels cannot be linked for {driver.name}: {compiler.unlinked}")
    return GpuDevice(driver, compiler, settings)
