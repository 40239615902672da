"""The memory that a launch is passed, as read from its packed slots."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelfold.compiler.abi import data_slots
from kernelfold.compiler.roles import Signature
from kernelfold.compiler.unit import Unit
from kernelfold.runtime.loans import Extent, extent_of, view_at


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
    for kind, at in zip(_array_types(signature), data_slots(unit.parameters), strict=True):
        dtype, ndim = kind[1], kind[2] if kind[0] == "array" else 0
        geometry = values[at + 1 : at + 1 + 2 * ndim]
        found.append(view_at(values[at], geometry[:ndim], dtype, geometry[ndim:]))
    return found


def _array_types(kinds: Iterable[Any]) -> Iterator[Any]:
    for kind in kinds:
        if kind[0] in ("array", "record"):
            yield kind
        elif kind[0] == "tuple":
            yield from _array_types(kind[2:])


def merged(extents: Iterable[Extent | None]) -> list[Extent]:
    """Return the same memory in pieces that do not touch."""
    pieces: list[Extent] = []
    for low, high in sorted(filter(None, extents)):
        if pieces and low <= pieces[-1][1]:
            earlier = pieces.pop()
            low, high = earlier[0], max(high, earlier[1])
        pieces.append((low, high))
    return pieces
