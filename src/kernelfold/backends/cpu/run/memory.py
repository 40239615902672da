"""The memory that kernels use. It lies between guard pages, and apart from the interpreter's.

So a kernel that runs past an array's end spoils other arrays, as on a GPU, and then crashes. It leaves
Python able to say so.
"""

import ctypes
import itertools
import mmap
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from kernelfold.errors import KernelfoldError

#: Some builds of Python's `mmap` lack these.
NO_RESERVE, _MADV_HUGEPAGE = 0x4000, 14
_ALIGNMENT = 256
#: Small allocations share mappings of this size. As much again lies unused on either side of a mapping,
#: since on a GPU a kernel that reads a little too far gets away with it.
_SLAB = 1 << 20
#: Freed allocations that have a mapping to themselves are kept for reuse, up to this many bytes.
_MOST_SPARE = 64 << 20
#: NumPy asks for huge pages from this size on.
_HUGE = 4 << 20

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_RANGE: list[Any] = [ctypes.c_void_p, ctypes.c_size_t]
_libc.mmap.argtypes = [*_RANGE, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mprotect.argtypes = _libc.madvise.argtypes = [*_RANGE, ctypes.c_int]
_libc.munmap.argtypes = _RANGE


class OutOfHostMemory(KernelfoldError, MemoryError):
    """The system gives no more."""


def reserve(size: int) -> int:
    """Return the address of zeroed memory that is never freed, and costs nothing until it is touched."""
    return _map(size, NO_RESERVE)


def make_executable(address: int, size: int) -> None:
    if _libc.mprotect(address, size, mmap.PROT_READ | mmap.PROT_EXEC):
        raise KernelfoldError(f"this system forbids running compiled code: {os.strerror(ctypes.get_errno())}")


def is_readable(address: int) -> bool:
    """The kernel refuses to write from a bad address, where a read of our own would crash."""
    reading, writing = os.pipe()
    try:
        return _libc.write(writing, ctypes.c_void_p(address), ctypes.c_size_t(1)) == 1
    finally:
        os.close(reading)
        os.close(writing)


def _map(size: int, flags: int = 0) -> int:
    guarded = _libc.mmap(None, size + 2 * mmap.PAGESIZE, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON | flags, -1, 0)
    if guarded != ctypes.c_void_p(-1).value:
        if not _libc.mprotect(guarded + mmap.PAGESIZE, size, mmap.PROT_READ | mmap.PROT_WRITE):
            return guarded + mmap.PAGESIZE
        _unmap(guarded + mmap.PAGESIZE, size)
    raise OutOfHostMemory(f"the host has no room for {size:,} more bytes: {os.strerror(ctypes.get_errno())}")


def _unmap(address: int, size: int) -> None:
    _libc.munmap(address - mmap.PAGESIZE, size + 2 * mmap.PAGESIZE)


class Heap:
    """An allocator with eight size classes for each power of two. A finaliser may free at any time."""

    def __init__(self) -> None:
        self._spare: defaultdict[int, list[int]] = defaultdict(list)
        self._numbers = itertools.count(1)

    def allocate(self, size: int) -> "Allocation":
        # Large arrays would all start at one offset in a page, and so compete for the same sets of the cache.
        period = mmap.PAGESIZE if size >= 16 * mmap.PAGESIZE else _ALIGNMENT
        padded = size + period + 2 * _ALIGNMENT
        whole = padded + -padded % max(1 << padded.bit_length() - 4, _ALIGNMENT)
        piece = self._take(whole)
        # A GPU's memory is there once allocated. Page faults are no part of a kernel's time.
        ctypes.memset(piece, 0, padded)
        start = piece + _ALIGNMENT
        return Allocation(start + (next(self._numbers) * 5 * _ALIGNMENT - start) % period, self, piece, whole)

    def _take(self, size: int) -> int:
        try:
            return self._spare[size].pop()
        except IndexError:
            first = _map(max(size, _SLAB) + 2 * _SLAB) + _SLAB
        if size >= _HUGE:
            _libc.madvise(first, size, _MADV_HUGEPAGE)
        self._spare[size] += reversed(range(first + size, first + _SLAB - size + 1, size))
        return first

    def give_back(self, piece: int, size: int) -> None:
        if size >= _SLAB:
            spare = sum(each * len(pieces) for each, pieces in list(self._spare.items()) if each >= _SLAB)
            if spare + size > _MOST_SPARE:
                _unmap(piece - _SLAB, size + 2 * _SLAB)
                return
        self._spare[size].append(piece)


class Allocation:
    before_freeing: Callable[[int], None] | None = None

    def __init__(self, address: int, heap: Heap, piece: int, size: int) -> None:
        self.address, self._heap, self._piece = address, heap, (piece, size)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            # This module's globals may be gone.
            return
        if self.before_freeing:
            self.before_freeing(self.address)
        self._heap.give_back(*self._piece)
