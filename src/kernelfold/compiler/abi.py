"""How a kernel takes its arguments, and the limits on its launches. All three back ends keep to this.

An argument is passed as one or more *slots*, each a number or a pointer, which are named by the letters of
`struct`. A launch packs all its slots into one buffer, with their natural alignment.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

Dim3 = tuple[int, int, int]

#: An H100's limits. A launch that needs more would fail on any card.
LARGEST_GRID = (2**31 - 1, 65535, 65535)
LARGEST_BLOCK = (1024, 1024, 64)
MOST_THREADS = 1024
#: No array has more elements, along an axis or in all, so that adding to an index cannot overflow.
LARGEST_EXTENT = 2**56
MOST_STATIC_SHARED = 48 << 10
MOST_SHARED = 227 << 10
MULTIPROCESSORS = 132
#: What programs are told on other devices. They size their grids by it, and an H100's would waste time.
SHOWN_MULTIPROCESSORS = 16
#: Back ends other than NVIDIA's take the IR that a card of this compute capability would get.
CAPABILITY = (9, 0)
#: What one multiprocessor holds at a time.
MOST_RESIDENT_BLOCKS, MOST_RESIDENT_THREADS, REGISTERS = 32, 2048, 65536
SHARED_OF_MULTIPROCESSOR = 228 << 10
#: From sm_90 on, a block's shared memory starts with this much that is the driver's.
RESERVED_SHARED = 1024

#: A kernel returns a status. The positive ones are Python's exceptions, and these are the back ends' own.
DEADLOCK, DIVERGENT_BARRIER, TRAP, CRASH, DESERTED_GRID, ENDLESS_WAIT = range(-100, -106, -1)
#: The first error of a launch is recorded as its status, its thread's x, y and z, and then its block's.
FAULT_RECORD = struct.Struct("7i")

#: LLVM's type for each slot.
SLOT_TYPES = {"P": "ptr", "f": "float", "d": "double"} | {
    letter: f"i{8 * struct.calcsize(letter)}" for letter in "bBhHiIqQ"
}
_INTEGER_OF_SIZE = {"float": "i32", "double": "i64"}
#: An array's slots are two unused pointers, its size, its item size, its data, its shape and its strides.
_ARRAY_SIZE, _ARRAY_DATA = 2, 4
_SCALAR_SLOTS = {
    "bool": "B", "int8": "b", "int16": "h", "int32": "i", "int64": "q",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "float16": "H", "bfloat16": "H", "float32": "f", "float64": "d",
    "complex64": "ff", "complex128": "dd", "time": "q",
}  # fmt: skip


class Parameter(NamedTuple):
    """How a kernel takes one argument. A declared signature may have made it differ from the value's type."""

    kind: Literal["scalar", "array", "record", "pointer", "nothing", "enum", "tuple"]
    #: A scalar's dtype, or "time".
    dtype: str = ""
    #: An array's number of dimensions.
    ndim: int = 0
    #: A tuple's members, or the one value of an enumeration.
    members: tuple["Parameter", ...] = ()

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Parameter":
        kind, dtype, ndim, members = fields
        return cls(kind, dtype, ndim, tuple(map(cls.from_json, members)))

    @property
    def slots(self) -> str:
        if self.kind == "scalar":
            return _SCALAR_SLOTS[self.dtype]
        if self.kind == "array":
            return "PPqqP" + "qq" * self.ndim
        return slots_of(self.members) if self.kind in ("enum", "tuple") else "P"

    @property
    def holds_array(self) -> bool:
        return self.kind == "array" or any(member.holds_array for member in self.members)

    @property
    def holds_pointer(self) -> bool:
        """Whether it is, or has inside it, a bare address, whose extent nobody knows."""
        return self.kind == "pointer" or any(member.holds_pointer for member in self.members)


class Card(NamedTuple):
    """How many multiprocessors it has, and what each holds at a time."""

    name: str
    multiprocessors: int
    blocks: int
    threads: int
    shared_bytes: int
    #: Of each block's shared memory, this much is the driver's.
    reserved_shared: int = RESERVED_SHARED

    def block_limits(self, threads: int, shared_bytes: int, registers: int) -> dict[str, int]:
        """Return how many blocks each of a multiprocessor's resources allows.

        `registers` is for each thread.
        """
        warps = -(-threads // 32)
        # Each of its four schedulers has a quarter of the registers, and gives a thread eight at a time.
        by_registers = 4 * (REGISTERS // 4 // (32 * (registers + -registers % 8)))
        shared = shared_bytes + -shared_bytes % (128 if self.reserved_shared else 256) + self.reserved_shared
        return {
            "threads": self.threads // 32 // warps,
            "blocks": self.blocks,
            "registers": by_registers // warps,
            "shared": self.shared_bytes // max(shared, 1),
        }


H100 = Card("H100", MULTIPROCESSORS, MOST_RESIDENT_BLOCKS, MOST_RESIDENT_THREADS, SHARED_OF_MULTIPROCESSOR)
#: Only the name and the number of multiprocessors are a single model's.
CARDS = {
    "sm_70": Card("V100", 80, 32, 2048, 96 << 10, 0),
    "sm_75": Card("T4", 40, 16, 1024, 64 << 10, 0),
    "sm_80": Card("A100", 108, 32, 2048, 164 << 10),
    "sm_86": Card("RTX 3090", 82, 16, 1536, 100 << 10),
    "sm_87": Card("Jetson AGX Orin", 16, 16, 1536, 164 << 10),
    "sm_89": Card("RTX 4090", 128, 24, 1536, 100 << 10),
    "sm_90": H100,
    "sm_100": Card("B200", 148, 32, 2048, 228 << 10),
    "sm_103": Card("B300", 160, 32, 2048, 228 << 10),
    "sm_120": Card("RTX 5090", 170, 24, 1536, 100 << 10),
    "sm_121": Card("GB10", 48, 24, 1536, 100 << 10),
}


def resident_blocks(threads: int, shared_bytes: int, registers: int = 1) -> int:
    """Return how many blocks a multiprocessor of an H100 holds at once."""
    return min(H100.block_limits(threads, shared_bytes, registers).values())


def slots_of(parameters: Iterable[Parameter]) -> str:
    return "".join(parameter.slots for parameter in parameters)


def constant(type: str, bits: int) -> str:
    """Return an instruction that gives these bits. No decimal text could say which NaN it is."""
    return f"bitcast {_INTEGER_OF_SIZE.get(type, type)} {bits} to {type}"


def slot_ranges(parameters: Iterable[Parameter]) -> list[range]:
    """Return the numbers of each parameter's slots."""
    starts = [0, *itertools.accumulate(len(parameter.slots) for parameter in parameters)]
    return [range(*ends) for ends in itertools.pairwise(starts)]


def slot_offsets(slots: str) -> list[int]:
    """Return each slot's offset in the packed buffer."""
    return [struct.calcsize(slots[: at + 1]) - struct.calcsize(letter) for at, letter in enumerate(slots)]


def _in_memory(parameters: Iterable[Parameter], first: int = 0) -> Iterator[tuple[Parameter, range]]:
    """Yield the arrays and records, those inside tuples too, with their slots."""
    for parameter in parameters:
        slots = range(first, first := first + len(parameter.slots))
        if parameter.kind == "tuple":
            yield from _in_memory(parameter.members, slots.start)
        elif parameter.kind in ("array", "record"):
            yield parameter, slots


def data_slots(parameters: Iterable[Parameter]) -> list[int]:
    """Return the slots that hold the address of an array or a record."""
    return [slots[_ARRAY_DATA if each.kind == "array" else 0] for each, slots in _in_memory(parameters)]


def shape_slots(parameters: Iterable[Parameter]) -> list[int]:
    """Return all the arrays' slots but their pointers."""
    return [
        slot
        for each, slots in _in_memory(parameters)
        for slot, letter in zip(slots, each.slots, strict=True)
        if letter != "P"
    ]


def extent_slots(parameters: Iterable[Parameter]) -> list[int]:
    """Return the slots that hold an array's size or an extent."""
    return [
        slot
        for each, slots in _in_memory(parameters)
        if each.kind == "array"
        for slot in (slots[_ARRAY_SIZE], *slots[_ARRAY_DATA + 1 :][: each.ndim])
    ]
