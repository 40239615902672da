"""What a front end adds to a unit so that it can be observed. Only it still knows lines, names and indices.

kf_at_site(site)                             before each statement that uses memory or calls
kf_at_index(packed)                          before an access with an index on every axis
kf_outside(index, extent, axis, is_last)     for each index of an access that is out of bounds
kf_sink()                                    the address to use instead
kf_declare(address, bytes)                   for each local array
kf_raise(exception)                          before raising
kf_grid_sync                                 in place of the grid's barrier

Those are for "checks". A unit for "counts" has a site for every statement, and does not report indices. It
also has:

kf_widen.<type>(value)                       round each float64 that is made of a literal or an integer
"""

from typing import Literal, NamedTuple

Purpose = Literal["checks", "counts"]

#: A module declares this if it calls `kf.async_copy`.
COPIES_ASYNCHRONOUSLY = "kf_copies_asynchronously"
#: It declares this if the user's code reaches memory by a way that has no bounds.
MAKES_ADDRESSES = "kf_makes_addresses"


class Site(NamedTuple):
    file: str
    line: int
    #: The array that the statement uses, as the source calls it.
    array: str = ""
    #: Whether it is a `return` that the source spells out, before the function's end.
    returns_early: bool = False
    #: The rest is only for counts. This spells an access, a literal or a cast.
    text: str = ""
    #: Of the shared array that it declares.
    shape: tuple[int, ...] = ()
    #: Roughly its instructions.
    weight: int = 0
    #: The integer operands that make its result a float64.
    integers: tuple[str, ...] = ()
    #: For a branch, the line that comes next if it is taken and if not. 0 is for the same line, and for a
    #: return the function's first line is negated, as in coverage.py.
    targets: tuple[int, ...] = ()


#: Sites are numbered for the whole process, since kernels share the code of their callees.
sites = [Site("", 0)]
#: Numbered likewise. Each is an exception's class and message.
exceptions: list[str] = []

#: A packed index has its number of axes above this bit. Below, they share the bits equally.
INDEX_BITS = 60


def unpack_index(packed: int) -> list[int | None]:
    """An index that was too large for its bits is None."""
    axes = packed >> INDEX_BITS & 0xF
    most = (1 << INDEX_BITS // axes) - 1 if axes else 0
    found = [packed >> axis * (INDEX_BITS // axes) & most for axis in range(axes)]
    return [None if index == most else index for index in found]
