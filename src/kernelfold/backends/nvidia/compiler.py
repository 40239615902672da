"""From the front end's IR to a cubin: by our optimiser, and then by stock Numba's steps and options."""

import itertools
import json
import re
from typing import TYPE_CHECKING

from kernelfold import extras
from kernelfold.backends.gpu.compiler import GpuCompiler
from kernelfold.backends.nvidia import cubin, entry, gate_ptx, installation, remainder
from kernelfold.compiler import versions
from kernelfold.compiler.roles import Folding, LaunchClass, Target
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit
from kernelfold.errors import KernelfoldError, MissingExtra, UsageError
from kernelfold.protocol.report import CodeMetrics

if TYPE_CHECKING:
    from kernelfold.backends.nvidia.toolkit import Input
    from kernelfold.compiler.optimiser import Prepared

#: From a word in the CUDA driver's name for a kind of linked code to nvJitLink's name.
_LINKED = {
    **{kind: kind for kind in ("PTX", "CUBIN", "OBJECT", "LIBRARY")},
    "FATBINARY": "FATBIN", "NVVM": "LTOIR",
}  # fmt: skip
_FASTMATH = ["-ftz=1", "-fma=1", "-prec-div=0", "-prec-sqrt=0"]


class NvidiaCompiler(GpuCompiler):
    def __init__(self, arch: str) -> None:
        number = re.fullmatch(r"sm_([1-9]\d?)(\d)a?", arch, re.ASCII)
        if not number:
            raise UsageError(f"{arch!r} is not an NVIDIA architecture; write it like sm_80 or sm_90")
        major, minor = int(number[1]), int(number[2])
        self.target = Target("nvidia", f"sm_{major}{minor}")
        # Like Numba, use all that this one architecture has: a binary is never moved to another.
        self._capability = (major, minor, "a" if major >= 9 else "")
        self._arch = "".join(map(str, self._capability))
        installation.name_the_toolkit()
        self.toolkit = repr(installation.stamp())
        self.identity = repr((self.toolkit, versions.own_code("backends/nvidia", "backends/gpu", "compiler")))

    def load_libraries(self) -> None:
        """Load them before stock Numba does, whose errors would not say what to do about a missing one."""
        from kernelfold.backends.nvidia import toolkit

        toolkit.load()

    def tool_versions(self) -> dict[str, str]:
        from kernelfold.backends.nvidia import toolkit

        try:
            return toolkit.try_out(self._arch)
        except KernelfoldError as error:
            if installation.has_wheels() or isinstance(error, MissingExtra):
                raise
            # A toolkit that happens to be here is too old, or does not suit another library's wheels.
            raise MissingExtra(f"{error}; to do without the toolkit, {extras.remedy('cuda')}") from None

    def compile_gate(self) -> bytes:
        from kernelfold.backends.nvidia import toolkit

        source = toolkit.Input("gate", "PTX", gate_ptx.PTX.encode() + b"\0")
        return toolkit.link([source], [f"-arch=sm_{self._arch}"])[0]

    def prepare(self, unit: Unit, launch_class: LaunchClass) -> Artifact:
        """Verify the IR, and lay it out with the code that it links."""
        from kernelfold.backends.nvidia import toolkit
        from kernelfold.compiler import optimiser

        toolkit.require_supported()
        prepared = optimiser.prepare(unit, has_ptx=True)
        options = self._nvvm_options(unit) + (toolkit.debug_options() if unit.options["debug"] else [])
        try:
            toolkit.verify(self._modules(unit, prepared, Folding(), "kernelfold_verified"), options)
        except KernelfoldError as error:
            raise self._failure(unit, error) from None
        parts = [toolkit.Input("", "IR", json.dumps(prepared).encode())]
        for link in unit.links:
            kind = next(ours for theirs, ours in _LINKED.items() if theirs in link.kind)
            parts.append(toolkit.Input(link.name, kind, link.data.encode("latin-1")))
        parts = list(dict.fromkeys(parts))
        index = [(name, kind, len(data)) for name, kind, data in parts]
        return Artifact(b"".join(part.data for part in parts), {"parts": index, "options": options})

    def compile(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        code, options = self._assemble(unit, prepared, folding, symbol), unit.options
        is_limited = options["launch_bounds"] or options["max_registers"]
        if not (code.metadata["spill_bytes"] and folding.bounds) or is_limited:
            return code
        # Given a block's size, ptxas may spill so that more blocks fit. Tell it that one will do.
        metadata = unit.artifact.metadata | {"options": options | {"launch_bounds": [folding.bounds, 1]}}
        other = self._assemble(Unit(Artifact(unit.artifact.data, metadata)), prepared, folding, symbol)
        return min(code, other, key=lambda each: each.metadata["spill_bytes"])

    def _assemble(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        from kernelfold.backends.nvidia import toolkit

        try:
            inputs = self._inputs(unit, prepared, folding, symbol)
            image, log = toolkit.link(inputs, [*self._link_options(unit, inputs), "-Xptxas=-v"])
        except KernelfoldError as error:
            raise self._failure(unit, error) from None
        spills = [int(size) for size in re.findall(r"(\d+) bytes spill stores", log)]
        return Artifact(image, {"spill_bytes": sum(spills) if spills else None})

    def metrics(self, code: Artifact, symbol: str) -> CodeMetrics:
        return cubin.metrics(code.data, symbol, self._capability[0], code.metadata.get("spill_bytes"))

    def listing(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        from kernelfold.backends.nvidia import toolkit

        return toolkit.disassemble(self.compile(unit, prepared, folding, symbol).data)

    def ptx(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        """Return what the assembler gets, which is after link-time optimisation where that is on."""
        from kernelfold.backends.nvidia import toolkit

        inputs = self._inputs(unit, prepared, folding, symbol)
        texts = [linked.data for linked in inputs if linked.kind == "PTX"]
        optimised = [linked for linked in inputs if linked.kind == "LTOIR"]
        if optimised:
            texts.insert(0, toolkit.link(optimised, [*self._link_options(unit, optimised), "-ptx"])[0])
        return "\n".join(text.decode().strip("\0") for text in texts)

    def _inputs(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> list["Input"]:
        from kernelfold.backends.nvidia import toolkit

        index = prepared.metadata["parts"]
        ends = itertools.accumulate(size for _, _, size in index)
        parts = [
            toolkit.Input(name, kind, prepared.data[end - size : end])
            for (name, kind, size), end in zip(index, ends, strict=True)
        ]
        modules = self._modules(unit, json.loads(parts[0].data), folding, symbol)
        options = prepared.metadata["options"]
        if unit.options["lto"]:
            ours = [toolkit.Input(symbol, "LTOIR", toolkit.translate(modules, [*options, "-gen-lto"]))]
        else:
            # libNVVM takes the debug information of only one module at a time.
            groups = [[module] for module in modules] if unit.options["debug"] else [modules]
            ours = [toolkit.Input(symbol, "PTX", toolkit.translate(group, options)) for group in groups]
        runtime = [toolkit.device_runtime()] if unit.cooperative else []
        return [*ours, *parts[1:], *runtime]

    def _modules(self, unit: Unit, prepared: "Prepared", folding: Folding, symbol: str) -> list[str]:
        from kernelfold.compiler import optimiser

        modules = list(map(remainder.make_exact, optimiser.modules(unit, prepared, folding)))
        modules[0] = entry.as_kernel(modules[0], unit, folding, symbol)
        return [entry.fold_dimensions(module, folding) for module in modules]

    def _nvvm_options(self, unit: Unit) -> list[str]:
        options = [f"-arch=compute_{self._arch}", f"-opt={3 if unit.options['opt'] else 0}"]
        return options + _FASTMATH if unit.options["fastmath"] else options

    def _link_options(self, unit: Unit, inputs: list["Input"]) -> list[str]:
        options = [f"-arch=sm_{self._arch}"]
        if most := unit.options["max_registers"]:
            options.append(f"-maxrregcount={most}")
        if any(part.kind == "LTOIR" for part in inputs):
            options.append("-lto")
        return options

    def _failure(self, unit: Unit, error: KernelfoldError) -> KernelfoldError:
        return type(error)(f"{unit.name} cannot be compiled for {self.target.arch}: {error}")
