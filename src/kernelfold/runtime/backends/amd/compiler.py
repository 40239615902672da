"""From the front end's IR to an AMD code object."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelfold.errors import KernelfoldError, UnsupportedError, UsageError
from kernelfold.runtime import versions
from kernelfold.runtime.backends import llvm_version
from kernelfold.runtime.backends.amd import code_object, entry, gate_ir, rocm
from kernelfold.runtime.backends.base import Folding, Target
from kernelfold.runtime.backends.gpu import ir
from kernelfold.runtime.backends.gpu.compiler import GpuCompiler
from kernelfold.runtime.store import Artifact
from kernelfold.runtime.unit import Unit

#: Each architecture, and the bytes of shared memory that a block can have.
_ARCHITECTURES = {
    **dict.fromkeys(("gfx906", "gfx908", "gfx90a", "gfx942"), 64 << 10),
    "gfx950": 160 << 10,
    **dict.fromkeys(("gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1151", "gfx1200", "gfx1201"), 64 << 10),
}
#: ocml asks these libraries how to behave. With fastmath, Numba itself chooses the quick functions.
_CHOICES = ("unsafe_math_off", "finite_only_off", "daz_opt_off", "correctly_rounded_sqrt_on")


class AmdCompiler(GpuCompiler):
    def __init__(self, arch: str) -> None:
        if arch not in _ARCHITECTURES:
            raise UsageError(f"the amd back end does not know {arch!r}; it knows {', '.join(_ARCHITECTURES)}")
        self.target = Target("amd", arch)
        self._lanes = 64 if arch.startswith("gfx9") else 32
        self._tools = rocm.find()
        #: Why the output cannot be launched, if so. It can be inspected, with calls in place of ocml.
        self.unlinked = self._tools.missing
        self.identity = repr(
            (
                versions.installed("llvmlite"),
                self._tools.stamp(),
                versions.own_code("backends/amd", "backends/gpu", "backends/cpu/library"),
            )
        )

    def tool_versions(self) -> dict[str, str]:
        from kernelfold.runtime.backends.amd import llvm

        found = {"LLVM": llvm_version.require("amd")}
        if self.unlinked:
            raise KernelfoldError(self.unlinked)
        with llvm.linked(self.target.arch, [*self._libraries()]):
            self.compile_gate()
        return found | {"device libraries": str(self._tools.bitcode), "linker": str(self._tools.linker)}

    def compile_gate(self) -> bytes:
        from kernelfold.runtime.backends.amd import llvm

        assert self._tools.linker
        with llvm.linked(self.target.arch, [gate_ir.IR]) as module:
            llvm.optimise(self.target.arch, module)
            return llvm.code_object(self._tools.linker, llvm.machine(self.target.arch).emit_object(module))

    def prepare(self, unit: Unit, flavour: str) -> Artifact:
        """One function in bitcode, which still calls for the special registers."""
        from kernelfold.runtime.backends.amd import llvm, retarget
        from kernelfold.runtime.frontend import stock

        arch = self.target.arch
        cpp = [link["data"] for link in unit.links if link["shim"]]
        modules = [stock.with_helpers(module) for module in unit.modules]
        modules = retarget.retarget(unit.name, modules, cpp, self._lanes)
        needs_library = "@__ocml" in modules[-1] and not self.unlinked
        # A linkonce function would be dropped unless an earlier module called it.
        texts = [module.replace("define linkonce_odr ", "define weak_odr ") for module in modules]
        with llvm.linked(arch, [*texts, *(self._libraries() if needs_library else [])]) as module:
            llvm.internalise(module, [unit.entry])
            llvm.tidy(arch, module)
            return Artifact(module.as_bitcode(), {})

    def _libraries(self) -> list[Path]:
        folder, number = self._tools.bitcode, self.target.arch.removeprefix("gfx")
        assert folder
        wavefront = f"wavefrontsize64_{'on' if self._lanes == 64 else 'off'}"
        # Which choices there are depends on the release. One that is needed and absent fails the link.
        choices = [folder / f"oclc_{name}.bc" for name in (*_CHOICES, wavefront)]
        return [folder / "ocml.bc", *filter(Path.exists, choices), folder / f"oclc_isa_version_{number}.bc"]

    def compile(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        from kernelfold.runtime.backends.amd import llvm

        image = self._emit(llvm.machine(self.target.arch).emit_object, unit, prepared, folding, symbol)
        if self._tools.linker and not self.unlinked:
            image = llvm.code_object(self._tools.linker, image)
        return Artifact(image, {"unlinked": self.unlinked})

    def listing(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        from kernelfold.runtime.backends.amd import llvm

        return self._emit(llvm.machine(self.target.arch).emit_assembly, unit, prepared, folding, symbol)

    def metrics(self, binary: Artifact, symbol: str) -> dict[str, Any]:
        return code_object.metrics(binary.data, self.target.arch)

    def _emit(
        self, emit: Callable[[Any], Any], unit: Unit, prepared: Artifact, folding: Folding, symbol: str
    ) -> Any:
        from kernelfold.runtime.backends.amd import llvm

        arch = self.target.arch
        with llvm.linked(arch, [prepared.data, entry.kernel_module(unit, folding, symbol)]) as module:
            llvm.internalise(module, [symbol, ir.FAULT])
            llvm.optimise(arch, module)
            # The code generator would end the process.
            shared, most = llvm.shared_bytes(arch, module), _ARCHITECTURES[arch]
            if shared > most:
                raise UnsupportedError(
                    f"{unit.name} has {shared} bytes of shared arrays, and {arch} allows {most}"
                )
            return emit(module)
