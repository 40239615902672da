"""What it takes to run a launch again as if for the first time."""

import functools
from collections.abc import Sequence
from typing import Any

from kernelfold.backends.base import Device
from kernelfold.compiler.pipeline import Pipeline
from kernelfold.compiler.store import Artifact
from kernelfold.compiler.unit import Unit
from kernelfold.errors import KernelfoldError
from kernelfold.files import digest
from kernelfold.runtime.loans import Extent
from kernelfold.runtime.operands import merged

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
        read, written = (
            [extent for at, extent in enumerate(extents) if extent and at in numbers]
            for numbers in (self._read, self.written)
        )
        return merged(
            (low, high)
            for low, high in written
            if any(low < other_high and other_low < high for other_low, other_high in read)
        )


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
    """A copy, on the device, of some of its memory."""

    def __init__(self, device: Device, extents: list[Extent], stream: Any) -> None:
        self._device, self._stream = device, stream
        if sum(high - low for low, high in extents) > MOST_BYTES:
            raise Unrepeatable(f"it changes over {MOST_BYTES >> 30} GiB of its input")
        try:
            self._copies = [(low, high - low, device.allocate(high - low)) for low, high in extents]
        except (KernelfoldError, MemoryError):
            raise Unrepeatable("there is no room for a copy of the input that it changes") from None
        # Other streams may still be writing there.
        device.synchronize()
        for address, size, copy in self._copies:
            device.copy(copy.address, address, size, "on_device", stream)

    def restore(self) -> None:
        for address, size, copy in self._copies:
            self._device.copy(address, copy.address, size, "on_device", self._stream)
