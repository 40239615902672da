"""A function of LLVM IR as Python objects: the one representation on which all our passes work.

Types are LLVM's text. Addresses take one form, `gep(pointer, index)` with a scale in bytes. What the passes
need not understand is kept as text, with the operation "other".
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kernelfold.compiler.ir_text import split

ARITHMETIC = {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "shl", "lshr", "ashr", "and", "or", "xor"}
ARITHMETIC |= {"fadd", "fsub", "fmul", "fdiv", "frem"}
DIVISIONS = {"sdiv", "udiv", "srem", "urem"}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp", "bitcast"}
CASTS |= {"ptrtoint", "inttoptr"}
#: Their result depends on their operands alone, and they do the same to vectors lane by lane.
ELEMENTWISE = ARITHMETIC | CASTS | {"fneg", "freeze", "icmp", "fcmp", "select", "gep"}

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
        return int(self.text) if re.fullmatch(r"-?\d+", self.text) else None


@dataclass(eq=False)
class Instruction(Value):
    op: str = ""
    operands: list[Value] = field(default_factory=list)
    #: A callee, predicate, scale, size, alignment, atomic operation or list of indices.
    detail: Any = None
    flags: tuple[str, ...] = ()
    #: The targets of a branch, or where a phi's operands come from.
    blocks: list["Block"] = field(default_factory=list)

    def calls(self, *prefixes: str) -> bool:
        return self.op == "call" and self.detail.startswith(prefixes)


def make(
    op: str, type: str, *operands: Value, detail: Any = None, flags: tuple[str, ...] = ()
) -> Instruction:
    return Instruction(type, f"%v{next(_numbers)}", op, list(operands), detail, flags)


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

    def replace(self, replacements: dict[Value, Value]) -> None:
        """Drop these instructions, and have their users use the replacements."""
        for block in self.blocks:
            block.instructions = [inst for inst in block.instructions if inst not in replacements]
            for inst in block.instructions:
                inst.operands = [replacements.get(operand, operand) for operand in inst.operands]

    def insert_loop(
        self, block: Block, at: int, count: int, body: Callable[[Value], list[Instruction]]
    ) -> None:
        """Split the block before this instruction, and run `body` there for each index below `count`."""
        loop, rest = Block(), Block(instructions=block.instructions[at:])
        for phi in (phi for successor in rest.successors for phi in successor.phis):
            phi.blocks = [rest if source is block else source for source in phi.blocks]
        index = make("phi", "i64", Value("i64", "0"))
        following = make("add", "i64", index, Value("i64", "1"))
        index.operands.append(following)
        goes_on = make("icmp", "i1", following, Value("i64", str(count)), detail="ult")
        enter, repeat = make("br", "void"), make("br", "void", goes_on)
        index.blocks, enter.blocks, repeat.blocks = [block, loop], [loop], [loop, rest]
        block.instructions[at:] = [enter]
        loop.instructions = [index, *body(index), following, goes_on, repeat]
        after = self.blocks.index(block) + 1
        self.blocks[after:after] = [loop, rest]

    def copy(self) -> "Function":
        copies: dict[Value, Any] = {inst: dataclasses.replace(inst) for inst in self}
        blocks = {old: Block(old.name, [copies[inst] for inst in old.instructions]) for old in self.blocks}
        for copied in copies.values():
            copied.operands = [copies.get(operand, operand) for operand in copied.operands]
            copied.blocks = [blocks[block] for block in copied.blocks]
        return Function(list(blocks.values()))

    def text(self) -> str:
        lines = []
        for block in self.blocks:
            lines.append(f"{block.name}:")
            for inst in block.instructions:
                result = "" if inst.type == "void" else f"  {inst.text} = "
                lines.append(result + spell(inst, inst.operands, inst.type))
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
            return f"alloca [{detail} x i8], align 64"
        case "call":
            return f"{head} {type} @{detail}({listed})"
        case "atomicrmw":
            return f"atomicrmw {detail} {listed} monotonic"
        case "cmpxchg":
            return f"cmpxchg {listed} monotonic monotonic"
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
    if type[0] in "[<":
        size, alignment, _ = layout(members(type)[0])
        size *= int(type[1:].split()[0])
        return size, size if type[0] == "<" else alignment, []
    size = 1 << max((bits(type) - 1).bit_length() - 3, 0)
    return size, size, []


def size_of(type: str) -> int:
    return layout(type)[0]


def bits(type: str) -> int:
    return {"ptr": 64, "double": 64, "float": 32, "half": 16, "bfloat": 16}.get(type) or int(type[1:])
