"""Writing the vector code, and each value in the forms in which it exists."""

import hashlib
import re
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kernelfold.backends.cpu.builder import Builder, Helpers, element
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.vector.analysis.flow import Unvectorisable
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.backends.cpu.vector.transform.pieces import Speculation
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Value

_NUMBERED = re.compile(r"(?:(?<=%)|^)[vb]\d+\b", re.MULTILINE)


class RuntimeStride(NamedTuple):
    """If `guard` holds at run time, lane i has the value `first` + i × `step`."""

    step: Value
    first: Value
    guard: Value


class VectorBuilder(Builder):
    """A value with a stride is computed once, for lane 0, under its own name. A varying one is a vector."""

    def __init__(self, helpers: Helpers, uniformity: Uniformity, isa: Isa) -> None:
        super().__init__(helpers)
        self.uniformity, self.isa, self.lanes = uniformity, isa, uniformity.lanes
        #: Whether contiguous accesses prefetch for the next block.
        self.prefetches = False
        self.speculations: dict[Value, Speculation] = {}
        self.runtime_strides: dict[Value, RuntimeStride] = {}
        #: For each array whose rows are prefetched, the terms of the addresses that do so.
        self.prefetched: dict[Value, object] = {}
        #: Whether the current block is worth the longer code that takes each lane's element by itself.
        self.avoids_gathers = False
        #: The lanes that run the current block: never none, where anything has an effect.
        self.mask = self.all_lanes()
        #: The lanes that entered the function.
        self.threads = self.mask

    def fresh(self, lanes: int) -> "VectorBuilder":
        """Return an empty builder for the same values, with this many lanes that all run."""
        other = VectorBuilder(self.helpers, self.uniformity, self.isa)
        other.lanes = lanes
        other.mask = other.threads = other.all_lanes()
        return other

    def all_lanes(self) -> Value:
        return self.splat_constant("i1", "true")

    @property
    def is_full(self) -> bool:
        """Whether all lanes are known to run the current block."""
        return self.mask.text == self.all_lanes().text

    def fma(self, left: Value, right: Value, addend: Value) -> Value:
        return self.call(left.type, "llvm.fma", left, right, addend)

    def shuffle(self, left: Value, right: Value | None, indices: Iterable[int]) -> Value:
        listed = [f"i32 {index}" for index in indices]
        order = f"<{len(listed)} x i32> <{', '.join(listed)}>"
        text = f"shufflevector {left}, {right or f'{left.type} zeroinitializer'}, {order}"
        return self.emit(f"<{len(listed)} x {element(left.type)}>", text)

    def pieces(self, vector: Value, size: int) -> list[Value]:
        """Cut a vector into pieces of this many lanes. A shorter one is repeated to fill one."""
        starts = range(0, self.lanes, size)
        return [
            self.shuffle(vector, None, (lane % self.lanes for lane in range(at, at + size))) for at in starts
        ]

    def join(self, pieces: list[Value]) -> Value:
        while len(pieces) > 1:
            both = range(2 * int(pieces[0].type[1:].split()[0]))
            pieces = [self.shuffle(pieces[at], pieces[at + 1], both) for at in range(0, len(pieces), 2)]
        return pieces[0]

    def structure(self, members: list[Value]) -> Value:
        whole = Value(f"{{ {', '.join(member.type for member in members)} }}", "poison")
        for at, member in enumerate(members):
            whole = self.emit(whole.type, f"insertvalue {whole}, {member}, {at}")
        return whole

    def members(self, structure: Value) -> list[Value]:
        kinds = ir.members(structure.type)
        return [self.emit(kind, f"extractvalue {structure}, {at}") for at, kind in enumerate(kinds)]

    def by_pieces(self, size: int, function: Callable[..., Value], *vectors: Value) -> Value:
        """Apply a function that takes and gives vectors of this many lanes."""
        pieces = zip(*(self.pieces(vector, size) for vector in vectors), strict=True)
        whole = self.join([function(*operands) for operands in pieces])
        return whole if size <= self.lanes else self.shuffle(whole, None, range(self.lanes))

    def call_outlined(self, result: str, arguments: list[Value], body: str, attributes: str) -> Value:
        """Call a function with this body, which like calls share. Its arguments are %0, %1 and so on."""
        # `ir` numbers names for the whole process, and the binary must not depend on what it compiled before.
        numbers: dict[str, int] = {}
        body = _NUMBERED.sub(lambda name: f"own{numbers.setdefault(name[0], len(numbers))}", body)
        kinds = ", ".join(value.type for value in arguments)
        name = (
            "kf.outlined." + hashlib.sha256(repr((result, kinds, body, attributes)).encode()).hexdigest()[:12]
        )
        head = f"define internal {result} @{name}({kinds}) nounwind willreturn noinline {attributes}"
        self.helpers[f"{head} {{\n{body}\n}}"] = None
        return self.call(result, name, *arguments)

    def wide(self, type: str) -> str:
        if type[0] == "{":
            return f"{{ {', '.join(map(self.wide, ir.members(type)))} }}"
        if type[0] in "[<%":
            raise Unvectorisable(f"lanes hold different values of the type {type}")
        return f"<{self.lanes} x {type}>"

    def splat_constant(self, type: str, text: str) -> Value:
        return Value(self.wide(type), f"splat ({type} {text})")

    def float_constant(self, number: float) -> Value:
        return self.splat_constant("float", real_text(struct.unpack("f", struct.pack("f", number))[0]))

    def splat(self, scalar: Value) -> Value:
        type = self.wide(scalar.type)
        if scalar.text in ("poison", "undef", "zeroinitializer"):
            return Value(type, scalar.text)
        if type[0] == "{":
            return self.structure([self.splat(member) for member in self.members(scalar)])
        return self.broadcast(scalar, self.lanes)

    def spread(self, first: Value, stride: int) -> Value:
        if not stride:
            return self.splat(first)
        if first.type == "ptr":
            return self.emit(
                self.wide("ptr"), f"getelementptr i8, {first}, {ramp('i64', self.lanes, stride)}"
            )
        return self.op("add", self.splat(first), ramp(first.type, self.lanes, stride))

    def is_speculated(self, value: Value) -> bool:
        return value in self.speculations or value in self.runtime_strides

    def vector(self, value: Value) -> Value:
        stride = self.uniformity[value]
        return Value(self.wide(value.type), value.text) if stride is None else self.spread(value, stride)

    def speculation_of(self, value: Value) -> Speculation | None:
        stride = self.uniformity[value]
        return self.speculations.get(value) if stride is None else Speculation(stride, value)

    def active(self, condition: Value) -> Value:
        """Return the running lanes in which it holds. What the others hold may be poison."""
        return self.op("and", self.mask, self.freeze(condition))

    def none_active(self, condition: Value) -> Value:
        return self.op("icmp eq", self.bits(self.active(condition)), 0)


def ramp(type: str, lanes: int, stride: int = 1) -> Value:
    return Value(f"<{lanes} x {type}>", f"<{', '.join(f'{type} {lane * stride}' for lane in range(lanes))}>")


def mask_of(out: Builder, bits: Value, lanes: int) -> Value:
    """Return the mask that has these bits. Before AVX-512, LLVM would make a bit cast lane by lane."""
    type = "i64" if lanes > 32 else "i32"
    own = Value(f"<{lanes} x {type}>", f"<{', '.join(f'{type} {1 << lane}' for lane in range(lanes))}>")
    number = out.cast("zext" if ir.bits(bits.type) < ir.bits(type) else "trunc", bits, type)
    return out.op("icmp ne", out.op("and", out.broadcast(number, lanes), own), 0)


def real_text(number: float) -> str:
    """Spell a float or a double as LLVM does."""
    return f"0x{struct.unpack('Q', struct.pack('d', number))[0]:016X}"
