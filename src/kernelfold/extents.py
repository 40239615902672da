"""Address ranges, and NumPy views that describe memory without reading it."""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np

#: Half-open range of addresses.
Extent = tuple[int, int]

#: NumPy's ABI puts an array's data pointer straight after the object's header.
_DATA_OFFSET = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


class _AddressSpace(ctypes.c_char * 2**62):  # type: ignore[misc]
    """A buffer of all memory from address 1 on. NumPy would take address 0 for no buffer."""

    __slots__ = ("owner",)


def view_at(
    address: int, shape: tuple[int, ...], dtype: np.dtype, strides: Any = None, owner: object = None
) -> np.ndarray:
    """Return a NumPy array over memory that it does not touch. It keeps the `owner` alive."""
    memory = _AddressSpace.from_address(1)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory, address and address - 1, strides)


def address_of(view: np.ndarray) -> int:
    """`view.ctypes.data` takes five times as long, which a launch would notice."""
    return _word_at(id(view) + _DATA_OFFSET).value


def offsets_spanned(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Extent | None:
    """Return an array's memory, counted from its first element. An empty array has none."""
    if 0 in shape:
        return None
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches) + itemsize


def extent_of(view: np.ndarray) -> Extent | None:
    address = address_of(view)
    span = (0, view.nbytes) if view.flags.forc else offsets_spanned(view.shape, view.strides, view.itemsize)
    return (address + span[0], address + span[1]) if span and view.size else None


def are_disjoint(extents: list[Extent]) -> bool:
    """This sorts the list."""
    extents.sort()
    end = 0
    for low, high in extents:
        if low < end:
            return False
        end = high
    return True


def merged(extents: Iterable[Extent | None]) -> list[Extent]:
    """Return the same memory in pieces that do not touch."""
    pieces: list[Extent] = []
    for low, high in sorted(filter(None, extents)):
        if pieces and low <= pieces[-1][1]:
            earlier = pieces.pop()
            low, high = earlier[0], max(high, earlier[1])
        pieces.append((low, high))
    return pieces


def overlapping(extents: Iterable[Extent], others: list[Extent]) -> list[Extent]:
    return [(low, high) for low, high in extents if any(low < end and start < high for start, end in others)]
