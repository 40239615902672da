"""A function of LLVM IR as Python objects, for the passes that restructure code.

Types are LLVM's text. Addresses take one form, `gep(pointer, index)` with a scale in bytes. What the passes
need not understand is kept as text, with the operation "other".

`reader` takes text apart, `parse` makes these objects of it, `cfg` analyses them, and `edits` works on text.
"""

import itertools
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from kernelfold.compiler.ir.reader import split

ARITHMETIC = {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "shl", "lshr", "ashr", "and", "or", "xor"}
ARITHMETIC |= {"fadd", "fsub", "fmul", "fdiv", "frem"}
#: Python's `//` and `%`. LLVM knows them as calls of these functions.
FLOOR_DIVISIONS = {"floordiv": "kf_floordiv", "floorrem": "kf_floorrem"}
DIVISIONS = {"sdiv", "udiv", "srem", "urem", *FLOOR_DIVISIONS}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp", "bitcast"}
CASTS |= {"ptrtoint", "inttoptr", "addrspacecast"}
#: Their result depends on their operands alone, and they do the same to vectors lane by lane.
ELEMENTWISE = ARITHMETIC | DIVISIONS | CASTS | {"fneg", "freeze", "icmp", "fcmp", "select", "gep"}

ALLOCA_ALIGNMENT = 64
CACHE_LINE = 64

_numbers = itertools.count()


@dataclass(eq=False)
class Value:
    """A constant, a global or a parameter, unless it is an instruction."""

    type: str
    text: str

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def integer(self) -> int | None:
        return int(self.text) if self.text.removeprefix("-").isdecimal() else None


@dataclass(eq=False)
class Instruction(Value):
    op: str = ""
    operands: list[Value] = field(default_factory=list)
    #: A callee, predicate, scale, size, alignment, atomic operation or list of indices.
    detail: Any = None
    flags: tuple[str, ...] = ()
    #: The targets of a branch, or where a phi's operands come from.
    blocks: list["Block"] = field(default_factory=list)
    #: The result is known to lie from 0 to this.
    greatest: int | None = None
    #: Of an alloca.
    alignment: int = ALLOCA_ALIGNMENT
    #: The text that attaches its source line, if it has one.
    location: str = ""

    def become(self, op: str, *operands: Value, detail: Any = None) -> None:
        """Compute the same value in another way."""
        self.op, self.operands, self.detail, self.flags, self.blocks = op, list(operands), detail, (), []

    def calls(self, *prefixes: str) -> bool:
        return self.op == "call" and self.detail.startswith(prefixes)

    def incoming(self, block: "Block") -> Value:
        """Return what this phi takes on the edge from the block."""
        return self.operands[self.blocks.index(block)]


def make(
    op: str, type: str, *operands: Value, detail: Any = None, flags: tuple[str, ...] = ()
) -> Instruction:
    return Instruction(type, f"%v{next(_numbers)}", op, list(operands), detail, flags)


class Emit(Protocol):
    """Like `make`, but it also inserts the instruction."""

    def __call__(
        self, op: str, type: str, *operands: Value, detail: Any = None, flags: tuple[str, ...] = ()
    ) -> Instruction: ...


def backward_slice(
    roots: Iterable[Value], follows: Callable[[Instruction], bool]
) -> dict[Instruction, list[Value]]:
    """Return the instructions from which the roots come, as far as it `follows` them, with their operands."""
    found: dict[Instruction, list[Value]] = {}
    waiting = list(roots)
    while waiting:
        inst = waiting.pop()
        if isinstance(inst, Instruction) and inst not in found and follows(inst):
            found[inst] = inst.operands
            waiting += inst.operands
    return found


def clone(instruction: Instruction, replacements: Mapping[Value, Value]) -> Instruction:
    """Return a copy under a new name, with these operands replaced."""
    operands = [replacements.get(operand, operand) for operand in instruction.operands]
    own: dict[str, Any] = {
        "text": f"%v{next(_numbers)}",
        "operands": operands,
        "blocks": list(instruction.blocks),
    }
    return Instruction(**vars(instruction) | own)


def phi(type: str, incoming: Mapping["Block", Value]) -> Instruction:
    instruction = make("phi", type, *incoming.values())
    instruction.blocks = list(incoming)
    return instruction


def branch(*targets: "Block", on: Value | None = None) -> Instruction:
    instruction = make("br", "void", *([on] if on else []))
    instruction.blocks = list(targets)
    return instruction


@dataclass(eq=False)
class Block:
    name: str = field(default_factory=lambda: f"b{next(_numbers)}")
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def successors(self) -> list["Block"]:
        return self.instructions[-1].blocks

    @property
    def phis(self) -> list[Instruction]:
        return list(itertools.takewhile(lambda inst: inst.op == "phi", self.instructions))

    def split(self, at: int) -> "Block":
        """Move the instructions from this one on to a new block, to which this one then jumps."""
        rest = Block(instructions=self.instructions[at:])
        for merge in (merge for successor in rest.successors for merge in successor.phis):
            merge.blocks = [rest if source is self else source for source in merge.blocks]
        self.instructions[at:] = [branch(rest)]
        return rest


def reverse_postorder(entry: Block, late: Container[Block] = ()) -> list[Block]:
    """Where there is a choice, the `late` blocks come after the others."""

    def successors(block: Block) -> Iterator[Block]:
        return iter(sorted(block.successors, key=late.__contains__)[::-1])

    done, seen, stack = [], {entry}, [(entry, successors(entry))]
    while stack:
        successor = next((block for block in stack[-1][1] if block not in seen), None)
        if successor:
            seen.add(successor)
            stack.append((successor, successors(successor)))
        else:
            done.append(stack.pop()[0])
    return done[::-1]


def clone_blocks(blocks: Iterable[Block]) -> tuple[dict[Block, Block], dict[Value, Value]]:
    """Return the copy of each block, and of each instruction. What lies outside them is still referred to."""
    new_blocks = {old: Block(instructions=[clone(inst, {}) for inst in old.instructions]) for old in blocks}
    values: dict[Value, Value] = {}
    for old, new in new_blocks.items():
        values.update(zip(old.instructions, new.instructions, strict=True))
    for copy in (inst for block in new_blocks.values() for inst in block.instructions):
        copy.operands = [values.get(operand, operand) for operand in copy.operands]
        copy.blocks = [new_blocks.get(block, block) for block in copy.blocks]
    return new_blocks, values


@dataclass
class Function:
    #: The first is the entry; the last is the only one that returns.
    blocks: list[Block]

    def __iter__(self) -> Iterator[Instruction]:
        return (instruction for block in self.blocks for instruction in block.instructions)

    def calls(self, *prefixes: str) -> list[Instruction]:
        return [instruction for instruction in self if instruction.calls(*prefixes)]

    def users(self) -> dict[Value, list[Instruction]]:
        users: dict[Value, list[Instruction]] = {instruction: [] for instruction in self}
        for instruction in self:
            for operand in instruction.operands:
                users.setdefault(operand, []).append(instruction)
        return users

    def inputs(self) -> list[Value]:
        """Return the parameters that it uses."""
        return [
            value for value in self.users() if value.text[0] == "%" and not isinstance(value, Instruction)
        ]

    def replace(self, replacements: dict[Value, Value]) -> None:
        """Drop these instructions, and have their users use the replacements."""
        for block in self.blocks:
            block.instructions = [inst for inst in block.instructions if inst not in replacements]
            for inst in block.instructions:
                inst.operands = [replacements.get(operand, operand) for operand in inst.operands]

    def rewrite(self, rule: Callable[[Instruction, Emit], None]) -> None:
        """Show each instruction to the rule, which may change it and emit others before it."""
        written: list[Instruction] = []

        def emit(op: str, type: str, *operands: Value, **more: Any) -> Instruction:
            written.append(make(op, type, *operands, **more))
            written[-1].location = inst.location
            return written[-1]

        for block in self.blocks:
            for inst in block.instructions:
                rule(inst, emit)
                written.append(inst)
            block.instructions, written = written, []

    def split_edge(self, source: Block, target: Block, between: Block) -> None:
        """Put a new block, which has no branch yet, on this edge."""
        between.instructions.append(branch(target))
        source.instructions[-1].blocks = [between if each is target else each for each in source.successors]
        for merge in target.phis:
            merge.blocks = [between if each is source else each for each in merge.blocks]
        self.blocks.append(between)

    def renumber(self, quote: bool = False) -> None:
        """Give names that do not depend on what else this process has compiled."""
        for number, block in enumerate(self.blocks):
            block.name = f"block.{number}"
        for number, inst in enumerate(self):
            inst.text = f'%"value.{number}"' if quote else f"%value.{number}"

    def insert_loop(
        self, block: Block, at: int, count: int, body: Callable[[Value], list[Instruction]]
    ) -> None:
        """Split the block before this instruction, and run `body` there for each index below `count`."""
        loop = block.split(at)
        rest = loop.split(0)
        index = make("phi", "i64", Value("i64", "0"))
        following = make("add", "i64", index, Value("i64", "1"))
        index.operands.append(following)
        index.blocks = [block, loop]
        goes_on = make("icmp", "i1", following, Value("i64", str(count)), detail="ult")
        loop.instructions = [index, *body(index), following, goes_on, branch(loop, rest, on=goes_on)]
        after = self.blocks.index(block) + 1
        self.blocks[after:after] = [loop, rest]

    def copy(self) -> "Function":
        return Function(list(clone_blocks(self.blocks)[0].values()))

    def text(self) -> str:
        lines = []
        for block in self.blocks:
            lines.append(f"{block.name}:")
            for inst in block.instructions:
                result = "" if inst.type == "void" else f"{inst.text} = "
                lines.append("  " + result + spell(inst, inst.operands, inst.type) + inst.location)
        return "\n".join(lines)


def spell(
    instruction: Instruction, operands: list[Value], type: str, flags: tuple[str, ...] | None = None
) -> str:
    """Return an instruction's text, on these operands and with this type, either of which may be vectors."""
    op, detail = instruction.op, instruction.detail
    head = " ".join((op, *(instruction.flags if flags is None else flags)))
    listed = ", ".join(map(str, operands))
    if op in ARITHMETIC:
        return f"{head} {operands[0]}, {operands[1].text}"
    if op in CASTS:
        return f"{head} {listed} to {type}"
    if op in FLOOR_DIVISIONS:
        return f"call {type} @{FLOOR_DIVISIONS[op]}({listed})"
    labels = [f"%{block.name}" for block in instruction.blocks]
    match op:
        case "icmp" | "fcmp":
            return f"{head} {detail} {operands[0]}, {operands[1].text}"
        case "gep":
            return f"getelementptr{head[3:]} [{detail} x i8], {listed}"
        case "load":
            return f"{head} {type}, {listed}, align {detail}"
        case "store":
            return f"{head} {listed}, align {detail}"
        case "alloca":
            return f"alloca [{detail} x i8], align {instruction.alignment}"
        case "call":
            return f"{head} {type} @{detail}({listed})"
        case "atomicrmw":
            return f"{head} {detail} {listed} monotonic"
        case "cmpxchg":
            return f"{head} {listed} monotonic monotonic"
        case "extractvalue" | "insertvalue":
            return f"{op} {listed}, {detail}"
        case "phi":
            return f"phi {type} " + ", ".join(
                f"[ {v.text}, {b} ]" for v, b in zip(operands, labels, strict=True)
            )
        case "br":
            return "br " + ", ".join([*map(str, operands), *(f"label {label}" for label in labels)])
        case "ret":
            return "ret void"
        case "other":
            return re.sub("\0(\\d+)\0", lambda match: operands[int(match[1])].text, detail)
    return f"{head} {listed}"


def members(type: str) -> list[str]:
    """Return the types of a structure's members, or the one type of an array's or a vector's elements."""
    return split(type.strip("<>")[1:-1]) if "{" in type[:2] else [type[1:-1].split(" x ", 1)[1]]


def layout(type: str) -> tuple[int, int, list[int]]:
    """Return size, alignment, and for a structure the offsets of its members."""
    if "{" in type[:2]:
        size, alignment, offsets = 0, 1, []
        for member in members(type):
            member_size, member_alignment, _ = layout(member)
            if type[0] != "<":
                size += -size % member_alignment
                alignment = max(alignment, member_alignment)
            offsets.append(size)
            size += member_size
        return size + -size % alignment, alignment, offsets
    if type[0] == "[":
        size, alignment, _ = layout(members(type)[0])
        return size * int(type[1:].split()[0]), alignment, []
    size = 1 << max((bits(type) - 1).bit_length() - 3, 0)
    return size, size, []


def size_of(type: str) -> int:
    return layout(type)[0]


def stored_size(type: str) -> int:
    """Return the bytes that a load or a store touches: without the padding of an i24 or a <3 x float>."""
    return size_of(type) if "{" in type[:2] or type[0] == "[" else -(-bits(type) // 8)


def in_memory(type: str) -> str:
    """Round an integer type up to whole bytes, since a vector packs odd sizes tighter than an array does."""
    return f"i{8 * size_of(type)}" if type[0] == "i" else type


def bits(type: str) -> int:
    if type[0] == "<":
        return int(type[1:].split()[0]) * bits(members(type)[0])
    return {"ptr": 64, "double": 64, "float": 32, "half": 16, "bfloat": 16}.get(type.split()[0]) or int(
        type[1:]
    )
