"""Moving each lane's own few elements, and sorting them into one vector for each member.

They move 16 bytes at a time, since every instruction set can put those into a register's part as it loads,
and has quick shuffles within such parts.
"""

from collections.abc import Callable

from kernelfold.backends.cpu.builder import long
from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Value

_PART_BYTES = 16


def load(
    out: VectorBuilder, kind: str, count: int, address_of: Callable[[int], Value], align: int
) -> list[Value]:
    """Return the vectors of the `count` elements that start at each lane's address."""
    addresses = list(map(address_of, range(out.lanes)))
    vectors: dict[int, Value] = {}
    for members, width in _parts(out, kind, count):
        type, offset, parts = f"<{len(members)} x {kind}>", long(members.start * ir.size_of(kind)), []
        for address in addresses:
            part = out.emit(type, f"load {type}, {out.offset(address, offset)}, align {align}")
            parts.append(part if len(members) == width else out.shuffle(part, None, range(width)))
        rows = [out.join(parts[row::width]) for row in range(width)]
        vectors = dict(zip(members, _transposed(out, rows), strict=False)) | vectors
    return [vectors[member] for member in range(count)]


def store(out: VectorBuilder, vectors: list[Value], address_of: Callable[[int], Value], align: int) -> None:
    kind = ir.members(vectors[0].type)[0]
    parts = [
        (members, _transposed(out, [vectors[member] for member in [*members, *members][:width]]))
        for members, width in _parts(out, kind, len(vectors))
    ]
    # Lane after lane, so that the last one's values stay where addresses are the same.
    for lane in range(out.lanes):
        address = address_of(lane)
        for members, rows in parts:
            square, row = divmod(lane, len(rows))
            part = out.shuffle(rows[row], None, (square * len(rows) + at for at in range(len(members))))
            place = out.offset(address, long(members.start * ir.size_of(kind)))
            out.emit("void", f"store {part}, {place}, align {align}")


def _parts(out: VectorBuilder, kind: str, count: int) -> list[tuple[range, int]]:
    """Return each part's members, and the power of two that holds them.

    A last part overlaps the one before it, since a lone element takes more shuffles than a pair.
    """
    size = min(_PART_BYTES // ir.size_of(kind), out.lanes, count)
    starts = (min(first, count - size) for first in range(0, count, size))
    return [(range(first, first + size), 1 << (size - 1).bit_length()) for first in starts]


def _transposed(out: VectorBuilder, rows: list[Value]) -> list[Value]:
    """Transpose each of the squares that these vectors make side by side."""
    width, half = len(rows), len(rows) // 2

    def zipped(left: Value, right: Value, start: int) -> Value:
        places = (square + start + at for square in range(0, out.lanes, width) for at in range(half))
        return out.shuffle(left, right, (each for place in places for each in (place, out.lanes + place)))

    for _ in range(half.bit_length()):
        rows = [zipped(rows[at], rows[at + half], start) for at in range(half) for start in (0, half)]
    return rows
