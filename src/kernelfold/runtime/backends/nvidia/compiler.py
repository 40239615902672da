"""From the front end's IR to a cubin, by the steps and with the options of stock Numba."""

import itertools
import re
from typing import TYPE_CHECKING, Any

from kernelfold.errors import KernelfoldError, UsageError
from kernelfold.runtime import versions
from kernelfold.runtime.backends.base import Folding, Target
from kernelfold.runtime.backends.gpu.compiler import GpuCompiler
from kernelfold.runtime.backends.nvidia import cubin, entry, gate_ptx, installation
from kernelfold.runtime.store import Artifact
from kernelfold.runtime.unit import Unit

if TYPE_CHECKING:
    from kernelfold.runtime.backends.nvidia.toolkit import Input

#: By a word in the name that the CUDA driver gives to a kind of linked code, nvJitLink's name for it.
_LINKED = {
    **{kind: kind for kind in ("PTX", "CUBIN", "OBJECT", "LIBRARY")},
    **{"FATBINARY": "FATBIN", "NVVM": "LTOIR"},
}
_FASTMATH = ["-ftz=1", "-fma=1", "-prec-div=0", "-prec-sqrt=0"]


class NvidiaCompiler(GpuCompiler):
    def __init__(self, arch: str) -> None:
        number = re.fullmatch(r"sm_([1-9]\d?)(\d)a?", arch, re.ASCII)
        if not number:
            raise UsageError(f"{arch!r} is not an NVIDIA architecture; write it like sm_80 or sm_90")
        major, minor = int(number[1]), int(number[2])
        self.target = Target("nvidia", f"sm_{major}{minor}")
        # Like Numba, use all that this one architecture has: a binary is never moved to another.
        self._capability = (major, minor, "a" * (major >= 9))
        self._arch = "".join(map(str, self._capability))
        installation.name_the_toolkit()
        self.identity = repr((installation.stamp(), versions.own_code("backends/nvidia", "backends/gpu")))

    def load_libraries(self) -> None:
        """For stock Numba, whose own errors would not say what to do about a missing one."""
        from kernelfold.runtime.backends.nvidia import toolkit

        toolkit.load()

    def tool_versions(self) -> dict[str, str]:
        from kernelfold.runtime.backends.nvidia import toolkit

        return toolkit.try_out(self._arch)

    def compile_gate(self) -> bytes:
        from kernelfold.runtime.backends.nvidia import toolkit

        source = toolkit.Input("gate", "PTX", gate_ptx.PTX.encode() + b"\0")
        return toolkit.link([source], [f"-arch=sm_{self._arch}"])[0]

    def prepare(self, unit: Unit, flavour: str) -> Artifact:
        """Complete and verify the IR, and compile the CUDA C++ that it calls, which takes far longer."""
        from kernelfold.runtime.backends.nvidia import toolkit
        from kernelfold.runtime.frontend import stock

        toolkit.load()
        modules = [stock.with_helpers(module) for module in unit.modules]
        options = self._nvvm_options(unit) + (stock.debug_options() if unit.options["debug"] else [])
        kernel = [entry.as_kernel(modules[0], unit, Folding(), "kernelfold_verified"), *modules[1:]]
        try:
            toolkit.verify(kernel, options)
        except KernelfoldError as error:
            raise self._failure(unit, error) from None
        parts = [toolkit.Input("", "IR", module.encode()) for module in modules]
        for link in unit.links:
            name, data = link["name"], link["data"].encode("latin-1")
            if link["kind"] != "cu":
                kind = next(ours for theirs, ours in _LINKED.items() if theirs in link["kind"])
            else:
                kind = "LTOIR" if unit.options["lto"] else "PTX"
                data = stock.compile_cpp(data, name, self._capability, kind == "LTOIR")
            parts.append(toolkit.Input(name, kind, data))
        parts = list(dict.fromkeys(parts))
        index = [(name, kind, len(data)) for name, kind, data in parts]
        return Artifact(b"".join(part.data for part in parts), {"parts": index, "options": options})

    def compile(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        from kernelfold.runtime.backends.nvidia import toolkit

        try:
            inputs = self._inputs(unit, prepared, folding, symbol)
            image, log = toolkit.link(inputs, [*self._link_options(unit, inputs), "-Xptxas=-v", "-verbose"])
        except KernelfoldError as error:
            raise self._failure(unit, error) from None
        spills = [int(size) for size in re.findall(r"(\d+) bytes spill stores", log)]
        return Artifact(image, {"spill_bytes": sum(spills) if spills else None})

    def metrics(self, binary: Artifact, symbol: str) -> dict[str, Any]:
        return cubin.metrics(binary.data, symbol, self._capability[0], binary.facts.get("spill_bytes"))

    def listing(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        """SASS."""
        from kernelfold.runtime.backends.nvidia import toolkit

        return toolkit.disassemble(self.compile(unit, prepared, folding, symbol).data)

    def ptx(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        """What the assembler gets: after link-time optimisation, where that is on."""
        from kernelfold.runtime.backends.nvidia import toolkit

        inputs = self._inputs(unit, prepared, folding, symbol)
        texts = [each.data for each in inputs if each.kind == "PTX"]
        optimised = [each for each in inputs if each.kind == "LTOIR"]
        if optimised:
            texts.insert(0, toolkit.link(optimised, [*self._link_options(unit, optimised), "-ptx"])[0])
        return "\n".join(text.decode().strip("\0") for text in texts)

    def _inputs(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> list["Input"]:
        from kernelfold.runtime.backends.nvidia import toolkit

        index = prepared.facts["parts"]
        ends = itertools.accumulate(size for _, _, size in index)
        parts = [
            toolkit.Input(name, kind, prepared.data[end - size : end])
            for (name, kind, size), end in zip(index, ends, strict=True)
        ]
        modules = [part.data.decode() for part in parts if part.kind == "IR"]
        modules[0] = entry.as_kernel(modules[0], unit, folding, symbol)
        modules = [entry.fold_dimensions(module, folding) for module in modules]
        options = prepared.facts["options"]
        if unit.options["lto"]:
            ours = [toolkit.Input(symbol, "LTOIR", toolkit.translate(modules, [*options, "-gen-lto"]))]
        else:
            # libNVVM takes the debug information of only one module at a time.
            groups = [[module] for module in modules] if unit.options["debug"] else [modules]
            ours = [toolkit.Input(symbol, "PTX", toolkit.translate(group, options)) for group in groups]
        runtime = [toolkit.device_runtime()] if unit.cooperative else []
        return [*ours, *(part for part in parts if part.kind != "IR"), *runtime]

    def _nvvm_options(self, unit: Unit) -> list[str]:
        chosen = unit.options
        return [
            f"-arch=compute_{self._arch}",
            f"-opt={3 if chosen['opt'] else 0}",
            *_FASTMATH * bool(chosen["fastmath"]),
        ]

    def _link_options(self, unit: Unit, inputs: list["Input"]) -> list[str]:
        most = unit.options["max_registers"]
        return [
            f"-arch=sm_{self._arch}",
            *[f"-maxrregcount={most}"] * bool(most),
            *["-lto"] * any(each.kind == "LTOIR" for each in inputs),
        ]

    def _failure(self, unit: Unit, error: KernelfoldError) -> KernelfoldError:
        return type(error)(f"{unit.name} cannot be compiled for {self.target.arch}: {error}")
