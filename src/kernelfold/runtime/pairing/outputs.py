"""Whether two versions of a kernel make the same output from one launch's input."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelfold.backends.base import CHUNK_BYTES, Device
from kernelfold.protocol.closeness import close
from kernelfold.protocol.recording import Freedom, tolerance
from kernelfold.runtime.operands import Operand, merged
from kernelfold.runtime.pairing.replay import Accesses, Snapshot


class Agreement(enum.IntEnum):
    """The best comes first, so that the greatest of several speaks for all."""

    SAME_BITS = enum.auto()
    #: Atomic additions round differently from run to run, and the sums are close.
    WITHIN_ROUNDING = enum.auto()
    #: What differs is in an order that atomic operations decide.
    BUT_FOR_ORDER = enum.auto()
    #: Reals differ, but by no more than the driver's output check allows.
    CLOSE = enum.auto()
    #: The baseline does not repeat its own output.
    UNREPEATABLE = enum.auto()
    DIFFERENT = enum.auto()


def compare_outputs(
    device: Device,
    accesses: Accesses,
    operands: Sequence[Operand],
    stream: Any,
    baseline: Callable[[], None],
    variant: Callable[[], None],
    restore: Callable[[], None] | None = None,
) -> Agreement:
    """Run both from the memory as it is now, and leave it so. What they write must be a private copy.

    A caller that can `restore` that memory by itself saves a copy of it.
    """
    written = [
        (extent, dtype, accesses.written[at])
        for at, (extent, dtype) in enumerate(operands)
        if extent and at in accesses.written
    ]
    pieces = merged(extent for extent, _, _ in written)
    restore = restore or Snapshot(device, pieces, stream).restore

    def agreement(run: Callable[[], None]) -> Agreement:
        restore()
        run()
        found = Agreement.SAME_BITS
        for extent, dtype, freedom in written:
            step = max(CHUNK_BYTES // dtype.itemsize, 1) * dtype.itemsize
            sides = (device.chunks(*each, stream, step) for each in (extent, expected.place_of(extent)))
            for actual, wanted in zip(*sides, strict=True):
                found = max(found, _agreement(actual, wanted, dtype, freedom))
        return found

    baseline()
    expected = Snapshot(device, pieces, stream)
    result = agreement(variant)
    if result is Agreement.DIFFERENT and agreement(baseline) is Agreement.DIFFERENT:
        result = Agreement.UNREPEATABLE
    restore()
    device.order(stream, None)
    return result


def _agreement(actual: np.ndarray, expected: np.ndarray, dtype: np.dtype, freedom: int) -> Agreement:
    if np.array_equal(actual, expected):
        return Agreement.SAME_BITS
    if freedom & Freedom.ORDER:
        return Agreement.BUT_FOR_ORDER
    allowed = tolerance(dtype.name, freedom) if actual.size % dtype.itemsize == 0 else 0
    if allowed and close(actual.view(dtype), expected.view(dtype), allowed).all():
        return Agreement.WITHIN_ROUNDING if freedom else Agreement.CLOSE
    return Agreement.DIFFERENT
