"""What it takes to run a launch again as if for the first time."""

import contextlib
import functools
from collections.abc import Container, Iterator, Sequence
from typing import Any

from kernelfold.backends.base import Device
from kernelfold.compiler.pipeline import Pipeline
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit
from kernelfold.errors import KernelfoldError
from kernelfold.files import digest
from kernelfold.runtime.loans import Extent
from kernelfold.runtime.operands import Relocation, merged

#: A launch that would need a larger copy is not replayed.
MOST_BYTES = 1 << 30


class Unrepeatable(KernelfoldError):
    """A launch cannot be run twice without a trace. The message says why."""


class Accesses:
    """Which of a kernel's arrays, by their number, any of its versions may read and may write."""

    def __init__(self, pipelines: list[Pipeline]) -> None:
        self._read: set[int] = set()
        #: For each array that is written, this says how two right runs may differ there.
        self.written: dict[int, int] = {}
        for pipeline in pipelines:
            require_repeatable(pipeline.unit)
            name = f"{digest(pipeline.key)}.flows"
            found = pipeline.cache.get_or_make(name, functools.partial(_analyse, pipeline)).metadata
            self._read.update(found["read"])
            self.written.update(found["written"])

    def to_restore(self, extents: Sequence[Extent | None]) -> list[Extent]:
        """Return the memory that a launch both reads and writes. What it only writes, it writes again."""
        return merged(_overlapping(_chosen(extents, self.written), _chosen(extents, self._read)))

    def private_copy(self, device: Device, extents: Sequence[Extent | None], stream: Any) -> Relocation:
        """Return memory for a replay to write in place of the program's, which other threads may be using."""
        pieces = _overlapping(merged(extents), _chosen(extents, self.written))
        with _room_for(pieces):
            memory = Relocation(device, pieces)
        for low, high in merged(_overlapping(_chosen(extents, self._read), pieces)):
            device.copy(low + memory.shift((low, high)), low, high - low, "on_device", stream)
        return memory


def _chosen(extents: Sequence[Extent | None], numbers: Container[int]) -> list[Extent]:
    return [extent for at, extent in enumerate(extents) if extent and at in numbers]


def _overlapping(extents: list[Extent], others: list[Extent]) -> list[Extent]:
    return [(low, high) for low, high in extents if any(low < end and start < high for start, end in others)]


@contextlib.contextmanager
def _room_for(extents: list[Extent]) -> Iterator[None]:
    if sum(high - low for low, high in extents) > MOST_BYTES:
        raise Unrepeatable(f"the arrays that it writes take over {MOST_BYTES >> 30} GiB")
    try:
        yield
    except (KernelfoldError, MemoryError):
        raise Unrepeatable("there is no room for a copy of the arrays that it writes") from None


def require_repeatable(unit: Unit) -> None:
    if unit.may_alias or any(not link.is_shim for link in unit.links):
        raise Unrepeatable("it may write to memory that is not among its arguments")
    if any("vprintf" in module for module in unit.modules):
        raise Unrepeatable("it prints")


def _analyse(pipeline: Pipeline) -> Artifact:
    # This loads LLVM, which a process whose code is all in the stored cache otherwise never needs.
    from kernelfold.compiler.array_flow import flows

    found = list(enumerate(flows(pipeline.unit)))
    # Where atomics decide the places, a second run may leave some of the first's values standing.
    read = [at for at, flow in found if flow.is_read or flow.freedom]
    written = [[at, int(flow.freedom)] for at, flow in found if flow.is_written]
    return Artifact(b"", {"read": read, "written": written})


class Snapshot:
    """A copy, on the device, of some of a replay's own memory."""

    def __init__(self, device: Device, extents: list[Extent], stream: Any) -> None:
        self._device, self._stream = device, stream
        with _room_for(extents):
            self._copies = Relocation(device, extents)
        self._extents = extents
        for low, high in extents:
            device.copy(self.place_of((low, high))[0], low, high - low, "on_device", stream)

    def place_of(self, extent: Extent) -> Extent:
        """Return where the copy of this memory is."""
        return self._copies.extent(extent)

    def restore(self) -> None:
        for low, high in self._extents:
            self._device.copy(low, self.place_of((low, high))[0], high - low, "on_device", self._stream)
