"""The cpu back end's compiler. Its stages are imported when they first run."""

import os
from typing import Any

from kernelfold.errors import UsageError
from kernelfold.runtime import versions
from kernelfold.runtime.backends import llvm_version
from kernelfold.runtime.backends.base import Compiler, Dim3, Folding, Target
from kernelfold.runtime.backends.cpu import host
from kernelfold.runtime.detect import cpu_facts
from kernelfold.runtime.store import Artifact
from kernelfold.runtime.unit import Unit

#: "scalar" runs every kernel a thread at a time.
PATH_VARIABLE = "KERNELFOLD_CPU_PATH"


class CpuCompiler(Compiler):
    has_launch_bounds = False

    def __init__(self, isa: host.Isa | None = None) -> None:
        self.isa = isa or host.chosen()
        self.path = os.environ.get(PATH_VARIABLE) or "vector"
        if self.path not in ("vector", "scalar"):
            raise UsageError(f"{PATH_VARIABLE}={self.path!r} is not valid; set it to vector or scalar")
        self.target = Target("cpu", self.isa.name)
        model = [cpu_facts().get(key) for key in ("vendor_id", "cpu family", "model", "CPU part")]
        tools = [
            versions.installed("llvmlite"),
            os.confstr("CS_GNU_LIBC_VERSION"),
            versions.own_code("backends/cpu"),
        ]
        self.identity = repr([self.isa.name, self.path, model, sorted(host.features()), tools])

    def tool_versions(self) -> dict[str, str]:
        return {"LLVM": llvm_version.require("cpu")}

    def flavour(self, block: Dim3, disjoint: bool) -> str:
        """Whether arrays may overlap, and how many lanes a block of several rows fills along x and y."""
        x, y, z = block
        shape = "row" if y * z == 1 else f"{_lanes(x)}x{_lanes(y)}"
        return f"{shape} {'disjoint' if disjoint else 'overlapping'}"

    def prepare(self, unit: Unit, flavour: str) -> Artifact:
        from kernelfold.runtime.backends.cpu.prepare import prepare

        shape, arrays = flavour.split()
        lanes = None if shape == "row" else dict(zip("xy", map(int, shape.split("x")), strict=True))
        return prepare(unit, self.isa, lanes, arrays == "disjoint", self.path == "vector")

    def compile(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> Artifact:
        from kernelfold.runtime.backends.cpu.fold import compile_folded

        return compile_folded(unit, prepared, folding, self.isa)

    def listing(self, unit: Unit, prepared: Artifact, folding: Folding, symbol: str) -> str:
        """The assembly that `compile` makes."""
        from kernelfold.runtime.backends.cpu.fold import assembly

        return assembly(unit, prepared, folding, self.isa)

    def metrics(self, binary: Artifact, symbol: str) -> dict[str, Any]:
        from kernelfold.runtime.backends.cpu.metrics import measure

        return measure(binary, self.isa)


def _lanes(threads: int) -> int:
    return 32 if threads % 32 == 0 else 16 if threads > 8 else 8 if threads > 4 else 4 if threads > 2 else 1
