"""The back end that runs a GPU's IR as native code on the host. See docs/cpu.md."""

from kernelfold import environment
from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.device import CpuDevice
from kernelfold.environment import Settings


def open_device(settings: Settings) -> CpuDevice:
    return CpuDevice(settings, compiler_for("host"))


def compiler_for(arch: str) -> CpuCompiler:
    """Return the host's compiler, whatever the name: the code is for no other processor."""
    return CpuCompiler(host.chosen(environment.cpu_isa()), environment.cpu_path())
