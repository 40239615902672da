"""The CPU as the sanitiser has it: one host thread, kernels with probes, and a mark for each byte."""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelfold import environment
from kernelfold.backends.base import Direction, Launch
from kernelfold.backends.cpu import host, memory
from kernelfold.backends.cpu.compiler import CpuCompiler
from kernelfold.backends.cpu.device import CpuDevice
from kernelfold.backends.cpu.prepare import prepare
from kernelfold.compiler.roles import ANY_LAUNCH, LaunchClass
from kernelfold.compiler.store import Artifact, Store
from kernelfold.compiler.unit import Unit
from kernelfold.environment import Settings
from kernelfold.runtime.loans import view_at
from kernelfold.sanitizer import instrument
from kernelfold.sanitizer.checker import native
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
        check = native.load(compiler, Store(settings.build_dir, settings.store_limit))
        self.shadow = Shadow(check)
        self.pool.functions |= {"kf_log": self.shadow.address, native.ENTRY: check}
        #: This has each live allocation by its address.
        self._allocations: dict[int, Memory] = {}
        self._starts: np.ndarray | None = None
        #: The next launch can reach this memory, besides its shared and local arrays.
        self.reachable: list[Memory] = []

    def allocate(self, size: int) -> memory.Allocation:
        """The marks lie after the data. The checker reads them eight at a time."""
        gap = size + -size % 256 + 256
        allocation = super().allocate(gap + size + 8)
        start = allocation.address
        ctypes.memset(start + gap, 1, size)
        self._allocations[start], self._starts = Memory(start, start + size, start + gap), None
        weakref.finalize(allocation, self._allocations.pop, start).atexit = False
        return allocation

    def allocations(self) -> Iterator[Memory]:
        return iter(list(self._allocations.values()))

    def marks_of(self, address: int) -> int:
        """Return the address of the mark that says whether this byte is unwritten, or 0 if it has none."""
        found = self._allocations.get(address)
        if not found:
            if self._starts is None:
                self._starts = np.sort(np.array([0, *self._allocations], np.int64))
            earlier = self._starts[: np.searchsorted(self._starts, address)][::-1]
            found = next(filter(None, map(self._allocations.get, earlier)), None)
        return found.unwritten + address - found.low if found and address < found.high else 0

    def copy(self, destination: int, source: int, size: int, direction: Direction, stream: Any) -> None:
        self.assign(*(view_at(address, (size,), np.dtype("u1")) for address in (destination, source)))

    def assign(self, target: np.ndarray, source: np.ndarray) -> None:
        """A copy within the device is as unwritten as its source."""
        super().assign(target, source)
        if (marks := self._marks_like(target)) is not None:
            inherited = self._marks_like(source)
            marks[...] = 0 if inherited is None else inherited

    def _marks_like(self, array: np.ndarray) -> np.ndarray | None:
        address = self.marks_of(array.__array_interface__["data"][0]) if array.size else 0
        shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
        return view_at(address, shape, np.dtype("u1"), strides) if address else None

    def preparation(self, unit: Unit, metadata: dict[str, Any]) -> Callable[[Launch], None]:
        usual = super().preparation(unit, metadata)

        def prepare(launch: Launch) -> None:
            if usual:
                usual(launch)
            workers = self.pool.residents[: np.prod(launch.grid)] if unit.cooperative else self.pool.workers
            self.shadow.begin(launch, unit.cooperative, self.reachable, workers, metadata["shared"])

        return prepare
