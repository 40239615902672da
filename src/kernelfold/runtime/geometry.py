"""What a launch needs to know of an array's shape, strides and dtype. Arrays that are alike share it."""

import functools
import math
import struct
from typing import NamedTuple

import numpy as np

from kernelfold.compiler.abi import LARGEST_EXTENT
from kernelfold.compiler.roles import ArgumentType
from kernelfold.extents import Extent, address_of, offsets_spanned

#: An array or a record as a launch reads it: its type, its slots but for the address, all its slots, and its
#: memory. The slots are packed.
Bound = tuple[ArgumentType, bytes, bytes, Extent]
#: The memory of an empty array, which overlaps nothing.
NOWHERE = (0, 0)

_ADDRESS = struct.Struct("P").pack


class _Geometry(NamedTuple):
    argument_type: ArgumentType
    #: The packed slots before the address, after it, and both.
    head: bytes
    tail: bytes
    sizes: bytes
    #: Its memory, counted from its address.
    span: Extent | None


def bound_array(view: np.ndarray) -> Bound:
    """A view that NumPy may not write is read-only to kernels too."""
    flags, address = view.flags, address_of(view)
    layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
    # Records that differ only in their alignment compare equal, and a front end tells them apart.
    describe = _geometry if view.dtype.names else _cached_geometry
    kind, head, tail, sizes, span = describe(
        view.shape, view.strides, view.dtype, layout, flags.writeable, flags.aligned
    )
    extent = (address + span[0], address + span[1]) if span else NOWHERE
    return kind, sizes, head + _ADDRESS(address) + tail, extent


def bound_record(view: np.ndarray) -> Bound:
    address = address_of(view)
    return ("record", view.dtype), b"", _ADDRESS(address), (address, address + view.itemsize)


def _geometry(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype,
    layout: str,
    is_writable: bool,
    is_aligned: bool,
) -> _Geometry:
    size = math.prod(shape)
    if (size or max(shape)) > LARGEST_EXTENT:
        raise ValueError(f"an array of shape {shape} is too large; a size may be at most 2**56")
    kind: ArgumentType = ("array", dtype, len(shape), layout) + (() if is_writable else ("readonly",))
    # A front end may count strides in elements.
    if not is_aligned or any(stride % (dtype.itemsize or 1) for stride in strides):
        kind += ("unaligned",)
    head = struct.pack("PPqq", 0, 0, size, dtype.itemsize)
    tail = struct.pack(f"{2 * len(shape)}q", *shape, *strides)
    return _Geometry(kind, head, tail, head + tail, offsets_spanned(shape, strides, dtype.itemsize))


_cached_geometry = functools.lru_cache(1024)(_geometry)
