"""The types of a launch's arguments, by which it finds its overload."""

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from kernelfold.compiler.roles import ArgumentType, HostValue
from kernelfold.extents import Extent, are_disjoint
from kernelfold.runtime import borrowing

Arguments = tuple[Any, ...]

_SCALARS: list[Any] = [bool, float, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")]
_PLAIN_TYPES: dict[type, ArgumentType] = {kind: ("scalar", np.dtype(kind)) for kind in _SCALARS}
_PLAIN_TYPES[type(None)] = ("none",)
INT64, _UINT64 = _PLAIN_TYPES[np.int64], _PLAIN_TYPES[np.uint64]
#: Values of these classes are passed as they are.
PLAIN = frozenset([int, *_PLAIN_TYPES])


def _unknown(value: object) -> ArgumentType:
    return ("unknown",)


def type_of(value: Any, of_other: Callable[[object], ArgumentType] = _unknown) -> ArgumentType:
    """`of_other` types the kinds of value that only a front end knows."""
    kind: Any = type(value)
    if kind is int:
        if not -(1 << 63) <= value < 1 << 64:
            raise ValueError(f"Int value is too large: {value} does not fit in a kernel's 64 bits")
        return INT64 if value < 1 << 63 else _UINT64
    found = _PLAIN_TYPES.get(kind) or getattr(value, "_argument_type", None)
    if found:
        return found
    if isinstance(value, np.ndarray | np.void) or borrowing.is_offered(value):
        raise HostValue
    if isinstance(value, tuple):
        return ("tuple", kind, *[type_of(member, of_other) for member in value])
    if isinstance(value, enum.Enum):
        return ("enum", kind)
    if isinstance(value, np.generic):
        return ("scalar", value.dtype)
    return of_other(value)


def classes_of(kind: ArgumentType) -> frozenset[type]:
    """Return classes all of whose values have this type."""
    return frozenset(each for each, own in _PLAIN_TYPES.items() if own == kind)


def disjoint(arguments: Iterable[Any]) -> bool:
    """Whether no two arrays share an address range. Interleaved views count as overlapping."""
    return are_disjoint(list(_extents(arguments)))


def _extents(arguments: Iterable[Any]) -> Iterator[Extent]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _extents(argument)
        elif extent := getattr(argument, "_extent", None):
            yield extent
