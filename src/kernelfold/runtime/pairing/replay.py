"""What it takes to run a launch again as if for the first time."""

import functools
from typing import Any

from kernelfold.backends.base import Device
from kernelfold.compiler.pipeline import Pipeline
from kernelfold.compiler.store import Artifact, Store
from kernelfold.errors import KernelfoldError
from kernelfold.files import digest
from kernelfold.runtime.arrays import arrays_in
from kernelfold.runtime.binder import Arguments

#: A launch that would need a larger copy is not replayed.
MOST_BYTES = 1 << 30

Extent = tuple[int, int]


class Unrepeatable(KernelfoldError):
    """A launch cannot be run twice without a trace. The message says why."""


class Accesses:
    """Which of a kernel's arrays, by their number, any of its versions may read and may write."""

    def __init__(self, pipelines: list[Pipeline], cache: Store) -> None:
        self._read: set[int] = set()
        self._written: set[int] = set()
        for pipeline in pipelines:
            unit = pipeline.unit
            if unit.may_alias or any(not link.is_shim for link in unit.links):
                raise Unrepeatable("it may write to memory that is not among its arguments")
            if any("vprintf" in module for module in unit.modules):
                raise Unrepeatable("it prints")
            name = f"{digest(pipeline.key)}.accesses"
            found = cache.get_or_make(name, functools.partial(_analyse, pipeline)).metadata
            self._read.update(found["read"])
            self._written.update(found["written"])

    def to_restore(self, arguments: Arguments) -> list[Extent]:
        """Return the memory that a launch both reads and writes. What it only writes, it writes again."""
        extents = [array._extent for array in arrays_in(arguments)]
        read, written = (
            [extent for at, extent in enumerate(extents) if extent and at in numbers]
            for numbers in (self._read, self._written)
        )
        merged: list[Extent] = []
        for low, high in sorted(written):
            if not any(low < other_high and other_low < high for other_low, other_high in read):
                continue
            if merged and low <= merged[-1][1]:
                earlier = merged.pop()
                low, high = earlier[0], max(high, earlier[1])
            merged.append((low, high))
        return merged


def _analyse(pipeline: Pipeline) -> Artifact:
    # This loads LLVM, which a process whose code is all in the stored cache otherwise never needs.
    from kernelfold.compiler.array_flow import flows

    found = list(enumerate(flows(pipeline.unit)))
    # Where atomics decide the places, a second run may leave some of the first's values standing.
    read = [at for at, flow in found if flow.is_read or flow.freedom]
    return Artifact(b"", {"read": read, "written": [at for at, flow in found if flow.is_written]})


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
