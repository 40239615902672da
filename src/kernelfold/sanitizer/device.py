"""The CPU as the sanitiser has it: one host thread, kernels with probes, and a mark for each byte."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelfold import environment
from kernelfold.backends.base import Direction, Launch
from kernelfold.backends.cpu import host
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.prepare import prepare
from kernelfold.backends.cpu.run import memory
from kernelfold.backends.cpu.run.device import CpuDevice
from kernelfold.compiler.roles import ANY_LAUNCH, LaunchClass
from kernelfold.compiler.store import Artifact, Store
from kernelfold.compiler.unit import Unit
from kernelfold.environment import Settings
from kernelfold.extents import view_at
from kernelfold.sanitizer import instrument
from kernelfold.sanitizer.checker import native
from kernelfold.sanitizer.marks import Marks
from kernelfold.sanitizer.shadow import Memory, Shadow


def open_device(settings: Settings) -> "SanitizingDevice":
    compiler = _Compiler(host.chosen(environment.cpu_isa()), "scalar")
    return SanitizingDevice(settings._replace(threads=1, counters=""), compiler)


class _Compiler(CpuCompiler):
    def classify(self, block: tuple[int, int, int], disjoint: bool) -> LaunchClass:
        return ANY_LAUNCH._replace(disjoint=False)

    def prepare(self, unit: Unit, launch_class: LaunchClass) -> Artifact:
        return prepare(unit, self.isa, launch_class, vectorise=False, linker=instrument.link_with_probes)


class SanitizingDevice(CpuDevice):
    def __init__(self, settings: Settings, compiler: CpuCompiler) -> None:
        super().__init__(settings, compiler)
        check = native.CHECKER.load(compiler, Store(settings.build_dir, settings.store_limit))
        self.shadow = Shadow(check)
        self.pool.functions |= {"kf_log": self.shadow.address, native.ENTRY: check}
        self.marks = Marks()
        #: The next launch can reach this memory, besides its shared and local arrays.
        self.reachable: list[Memory] = []
        #: For each kernel, the last size that `block_for` gave.
        self.foralls: dict[str, int] = {}

    def block_for(self, kernel: str, tasks: int, most: int) -> int:
        """Take a size that a card may choose by occupancy, and that leaves threads over."""
        sizes = [most, *range(most * 3 // 128 * 32, 0, -32)]
        self.foralls[kernel] = next((size for size in sizes if tasks % size), most)
        return self.foralls[kernel]

    def allocate(self, size: int) -> memory.Allocation:
        allocation = super().allocate(Marks.room_for(size))
        self.marks.add(allocation, size)
        return allocation

    def copy(self, destination: int, source: int, size: int, direction: Direction, stream: Any) -> None:
        self.assign(*(view_at(address, (size,), np.dtype("u1")) for address in (destination, source)))

    def assign(self, target: np.ndarray, source: np.ndarray) -> None:
        super().assign(target, source)
        self.marks.copy(target, source)

    def preparation(self, unit: Unit, metadata: dict[str, Any]) -> Callable[[Launch], None]:
        usual = super().preparation(unit, metadata)

        def prepare(launch: Launch) -> None:
            if usual:
                usual(launch)
            workers = (
                self.pool.grid_workers[: np.prod(launch.grid)] if unit.cooperative else self.pool.workers
            )
            self.shadow.begin(launch, unit.cooperative, self.reachable, workers, metadata["shared"])

        return prepare
