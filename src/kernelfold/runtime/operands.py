"""The memory that a launch is passed, as read from its packed slots."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelfold.backends.base import Device
from kernelfold.compiler.abi import data_slots, slot_offsets
from kernelfold.compiler.roles import Signature
from kernelfold.compiler.unit import Unit
from kernelfold.runtime.arrays import DeviceArray
from kernelfold.runtime.loans import Extent, extent_of, view_at

#: A moved array keeps its place within a page, which decides its alignment and its sets in the cache.
_PAGE = 4096
_ADDRESS = struct.Struct("P")


class Operand(NamedTuple):
    """The memory of an array or a record that a launch is passed."""

    #: This is None for an empty array.
    extent: Extent | None
    dtype: np.dtype


def operands(signature: Signature, unit: Unit, packed: bytes) -> list[Operand]:
    return [Operand(extent_of(view), view.dtype) for view in views(signature, unit, packed)]


def views(signature: Signature, unit: Unit, packed: bytes) -> list[np.ndarray]:
    """Return a launch's arrays and records, in the order of `abi.data_slots`."""
    values, found = struct.unpack(unit.slots, packed), []
    for kind, at in zip(array_types(signature), data_slots(unit.parameters), strict=True):
        dtype, ndim = kind[1], kind[2] if kind[0] == "array" else 0
        geometry = values[at + 1 : at + 1 + 2 * ndim]
        found.append(view_at(values[at], geometry[:ndim], dtype, geometry[ndim:]))
    return found


def array_types(kinds: Iterable[Any]) -> Iterator[Any]:
    for kind in kinds:
        if kind[0] in ("array", "record"):
            yield kind
        elif kind[0] == "tuple":
            yield from array_types(kind[2:])


def merged(extents: Iterable[Extent | None]) -> list[Extent]:
    """Return the same memory in pieces that do not touch."""
    pieces: list[Extent] = []
    for low, high in sorted(filter(None, extents)):
        if pieces and low <= pieces[-1][1]:
            earlier = pieces.pop()
            low, high = earlier[0], max(high, earlier[1])
        pieces.append((low, high))
    return pieces


class Relocation:
    """New memory that takes the place of some pieces of a launch's. It starts with no content."""

    def __init__(self, device: Device, pieces: list[Extent]) -> None:
        self._memory = {(low, high): device.allocate(high - low + _PAGE) for low, high in pieces}

    def shift(self, extent: Extent | None) -> int:
        """Return how far it has moved, which is 0 outside the pieces."""
        for (low, high), memory in self._memory.items():
            if extent and low <= extent[0] < high:
                return memory.address + (low - memory.address) % _PAGE - low
        return 0

    def extent(self, extent: Extent) -> Extent:
        shift = self.shift(extent)
        return extent[0] + shift, extent[1] + shift

    def packed(self, unit: Unit, packed: bytes, given: list[Operand]) -> tuple[bytes, list[Operand]]:
        """Return a launch's slots and operands, with the new addresses."""
        moved, offsets = bytearray(packed), slot_offsets(unit.slots)
        for (extent, _), slot in zip(given, data_slots(unit.parameters), strict=True):
            (address,) = _ADDRESS.unpack_from(packed, offsets[slot])
            _ADDRESS.pack_into(moved, offsets[slot], address + self.shift(extent))
        return bytes(moved), [Operand(extent and self.extent(extent), dtype) for extent, dtype in given]

    def argument(self, value: Any) -> Any:
        """Return an argument, or a tuple of them, with the new addresses."""
        if isinstance(value, tuple):
            return tuple(map(self.argument, value))
        if isinstance(value, DeviceArray) and (shift := self.shift(value._extent)):
            return type(value)(view_at(value._address + shift, value.shape, value.dtype, value.strides), self)
        return value
