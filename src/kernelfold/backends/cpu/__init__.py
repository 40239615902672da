"""The back end that runs a GPU's IR as native code on the host. See docs/cpu.md.

    prepare    at build time, runs the scalar `passes`, and settles the path
    fold       for each version, defines the `readers` of the launch's values, some as constants
    refold     before that, vectorises the kernel anew, if those constants could change its vector code
    lowering   writes the loops over threads, by `vector` or by `scalar`, and `grid` adds the loop over blocks
    stages     cuts a kernel of which only a part needs the scalar path
    run        loads and launches the result; `worker` is the ABI between the two halves

If constants bring LLVM to a form that cannot be vectorised, they go into the generic vector code instead.
"""

from kernelfold import environment
from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.run.device import CpuDevice
from kernelfold.environment import Settings


def open_device(settings: Settings) -> CpuDevice:
    return CpuDevice(settings, compiler_for("host"))


def compiler_for(arch: str) -> CpuCompiler:
    """Return the host's compiler, whatever the name: the code is for no other processor."""
    return CpuCompiler(host.chosen(environment.cpu_isa()), environment.cpu_path())
