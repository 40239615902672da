"""Writing the vector code: its text, and each value in the forms in which it exists."""

import hashlib
import itertools
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.ir import Value
from kernelfold.backends.cpu.vector.flow import Unvectorisable
from kernelfold.backends.cpu.vector.shapes import Shapes

TRUE, FALSE = Value("i1", "true"), Value("i1", "false")
LIKELY = '!900002 = !{!"branch_weights", i32 2000, i32 1}'
Arm = Callable[[], Value]


class Speculation(NamedTuple):
    """If `guard` holds at run time, lane i has the value `first` + i × `stride`."""

    stride: int
    first: Value
    guard: Value


class VectorBuilder:
    """A value with a stride is computed once, for lane 0, under its own name. A varying one is a vector."""

    def __init__(self, shapes: Shapes, isa: Isa, fastmath: bool = False) -> None:
        self.shapes, self.isa, self.lanes = shapes, isa, shapes.lanes
        self.estimates = uses_estimates(isa, self.lanes, fastmath)
        #: Whether contiguous accesses prefetch for the next block.
        self.prefetches = False
        self.lines: list[str] = []
        self.allocas: list[str] = []
        self.declarations: dict[str, None] = {LIKELY: None}
        self.cold: dict[str, str] = {}
        self.speculations: dict[Value, Speculation] = {}
        self._numbers = itertools.count()
        #: These are the lanes that run the current block: never none, where anything has an effect.
        self.mask = self.splat_constant("i1", "true")
        #: The lanes that are threads at all.
        self.threads = self.mask
        self.block = "start"

    def emit(self, type: str, text: str, name: str | None = None) -> Value:
        value = Value(type, name or f"%w{next(self._numbers)}")
        self.lines.append(text if type == "void" else f"{value.text} = {text}")
        return value

    def op(self, op: str, left: Value, right: Value | int | str) -> Value:
        """Emit a binary operation or a comparison. A bare constant is given to every lane."""
        if not isinstance(right, Value):
            right = Value(
                left.type, f"splat ({element(left.type)} {right})" if left.type[0] == "<" else str(right)
            )
        return self.emit(like(left.type, "i1") if "cmp " in op else left.type, f"{op} {left}, {right.text}")

    def cast(self, op: str, value: Value, type: str) -> Value:
        """Convert each lane to that type."""
        type = like(value.type, type)
        return value if type == value.type else self.emit(type, f"{op} {value} to {type}")

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.emit(yes.type, f"select {condition}, {yes}, {no}")

    def call(self, type: str, callee: str, *arguments: Value | str) -> Value:
        return self.emit(type, f"call {type} @{callee}({', '.join(map(str, arguments))})")

    def fma(self, left: Value, right: Value, addend: Value) -> Value:
        return self.call(left.type, "llvm.fma", left, right, addend)

    def shuffle(self, left: Value, right: Value | None, indices: Iterable[int]) -> Value:
        listed = [f"i32 {index}" for index in indices]
        order = f"<{len(listed)} x i32> <{', '.join(listed)}>"
        text = f"shufflevector {left}, {right or f'{left.type} zeroinitializer'}, {order}"
        return self.emit(f"<{len(listed)} x {element(left.type)}>", text)

    def pieces(self, vector: Value, size: int) -> list[Value]:
        return [self.shuffle(vector, None, range(at, at + size)) for at in range(0, self.lanes, size)]

    def join(self, pieces: list[Value]) -> Value:
        while len(pieces) > 1:
            both = range(2 * int(pieces[0].type[1:].split()[0]))
            pieces = [self.shuffle(pieces[at], pieces[at + 1], both) for at in range(0, len(pieces), 2)]
        return pieces[0]

    def both(self, *conditions: Value) -> Value:
        """Emit the conjunction. Once one condition fails, the later ones may be poison."""
        result, *others = [value for value in dict.fromkeys(conditions) if value is not TRUE] or [TRUE]
        for other in others:
            result = self.select(result, other, FALSE)
        return result

    def new_label(self) -> str:
        return f"l{next(self._numbers)}"

    def start(self, label: str) -> None:
        self.block = label
        self.lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.lines.append(f"br label %{label}")

    def branch(self, condition: Value, yes: str, no: str, likely: bool = False) -> None:
        weights = ", !prof !900002" if likely else ""
        self.lines.append(f"br {condition}, label %{yes}, label %{no}{weights}")

    def either(self, condition: Value, usual: Arm, otherwise: Arm, likely: bool = True) -> Value:
        """Write two ways to a result, the first of them for when the condition holds."""
        if condition is TRUE:
            return usual()
        yes, no, after = (self.new_label() for _ in range(3))
        self.branch(self.emit("i1", f"freeze {condition}"), yes, no, likely)
        incoming = []
        for label, arm in ((yes, usual), (no, otherwise)):
            self.start(label)
            result = arm()
            incoming.append(f"[ {result.text}, %{self.block} ]")
            self.jump(after)
        self.start(after)
        return (
            result
            if result.type == "void"
            else self.emit(result.type, f"phi {result.type} {', '.join(incoming)}")
        )

    def variable(self, type: str) -> str:
        """Return memory for a value, which LLVM makes a register again."""
        name = f"%w{next(self._numbers)}"
        self.allocas.append(f"{name} = alloca {type}, align 64")
        return name

    def read(self, type: str, variable: str, name: str | None = None) -> Value:
        return self.emit(type, f"load {type}, ptr {variable}, align 1", name)

    def write(self, variable: str, value: Value) -> None:
        self.lines.append(f"store {value}, ptr {variable}, align 1")

    def call_cold(self, result: str, arguments: list[Value], body: str, attributes: str) -> Value:
        """Call a function with this body, compiled apart and once. Its arguments are %0, %1 and so on."""
        kinds = ["ptr captures(none)" if value.type == "ptr" else value.type for value in arguments]
        name = "kf_cold_" + hashlib.sha256(repr((result, kinds, body)).encode()).hexdigest()[:12]
        head = f"{result} @{name}({', '.join(kinds)}) nounwind willreturn"
        self.declarations[f"declare {head} {attributes}"] = None
        self.cold[name] = f"define {head} {{\nstart:\n{body}\n}}"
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

    def ramp(self, type: str, stride: int = 1) -> Value:
        return Value(
            self.wide(type), f"<{', '.join(f'{type} {lane * stride}' for lane in range(self.lanes))}>"
        )

    def splat(self, scalar: Value) -> Value:
        type = self.wide(scalar.type)
        if scalar.text in ("poison", "undef", "zeroinitializer"):
            return Value(type, scalar.text)
        if type[0] == "{":
            raise Unvectorisable("a structure is the same in some lanes and not in others")
        one = self.emit(type, f"insertelement {type} poison, {scalar}, i32 0")
        return self.emit(type, f"shufflevector {one}, {type} poison, {self.wide('i32')} zeroinitializer")

    def spread(self, first: Value, stride: int) -> Value:
        if not stride:
            return self.splat(first)
        if first.type == "ptr":
            return self.emit(self.wide("ptr"), f"getelementptr i8, {first}, {self.ramp('i64', stride)}")
        return self.op("add", self.splat(first), self.ramp(first.type, stride))

    def vector(self, value: Value) -> Value:
        stride = self.shapes[value]
        return Value(self.wide(value.type), value.text) if stride is None else self.spread(value, stride)

    def speculation_of(self, value: Value) -> Speculation | None:
        stride = self.shapes[value]
        return self.speculations.get(value) if stride is None else Speculation(stride, value, TRUE)

    def bits(self, mask: Value) -> Value:
        return self.emit(f"i{self.lanes}", f"bitcast {mask} to i{self.lanes}")

    def any(self, mask: Value) -> Value:
        return self.op("icmp ne", self.bits(mask), 0)

    def all(self, mask: Value) -> Value:
        return self.op("icmp eq", self.bits(mask), -1)

    def active(self, condition: Value) -> Value:
        """Return the running lanes in which it holds. What the others hold may be poison."""
        return self.op("and", self.mask, self.emit(condition.type, f"freeze {condition}"))


def uses_estimates(isa: Isa, lanes: int, fastmath: bool) -> bool:
    """Whether floats' quotients and roots come from the hardware's estimates."""
    return fastmath and bool(isa.masked_sizes) and lanes >= 8


def real_text(number: float) -> str:
    """Spell a float or a double as LLVM does."""
    return f"0x{struct.unpack('Q', struct.pack('d', number))[0]:016X}"


def element(type: str) -> str:
    return type[:-1].split(" x ")[1] if type[0] == "<" else type


def like(type: str, scalar: str) -> str:
    """Return the scalar type, in as many lanes as the first type has."""
    return f"{type.split(' x ')[0]} x {scalar}>" if type[0] == "<" else scalar
