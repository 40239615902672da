"""What a kernel logs. An event is three words: a head, and two whose meaning depends on its kind.

From its lowest bit up, the head has the kind, a flag, the site and a size. A site is a statement's number.
"""

import enum

FLAG_SHIFT, SITE_SHIFT, SIZE_SHIFT = 7, 8, 32
#: The log is checked whenever it has this many. It then fits into the second-level cache.
CAPACITY = 2048
#: Of a kernel's first so many arrays, those that are written whole and stay so have no reads logged.
MOST_SAFE_ARRAYS = 63


class Event(enum.IntEnum):
    #: These four have an address and a packed index. A read's flag says that it copies a whole record.
    READ = 0
    #: Its flag says that the memory held this value already.
    WRITE = 1
    #: Its flag says that the result is used.
    ATOMIC = 2
    #: This is an atomic exchange whose result is not used.
    ATOMIC_STORE = 3
    #: These three have the block and the thread. The flag is set after the barrier of a whole grid.
    ENTER = 4
    PASS_BARRIER = 5
    PASS_WARP = 6
    EXIT = 7
    #: This has the barrier's number, which tells apart two calls of one function.
    AT_BARRIER = 8
    #: This has the mask, and the lane that it reads or -1. The size tells the operations apart.
    AT_WARP = 9
    #: Its flag says that it holds for the whole device.
    FENCE = 10
    #: This has the address of a new local array.
    DECLARE = 11
    #: A bad access logs each index with its extent. The size is the axis, and the flag marks the last.
    OUTSIDE = 12
    #: This has the exception's number.
    RAISE = 13


#: These are the warp operations, as probes number them.
WARP_OPERATIONS = ("sync", "shuffle", "ballot", "match")

#: A packed index has its number of axes above this bit. Below, they share the bits equally.
INDEX_BITS = 60


def unpack_index(packed: int) -> list[int | None]:
    """An index that was too large for its bits is None."""
    axes = packed >> INDEX_BITS & 0xF
    most = (1 << INDEX_BITS // axes) - 1 if axes else 0
    found = [packed >> axis * (INDEX_BITS // axes) & most for axis in range(axes)]
    return [None if index == most else index for index in found]
