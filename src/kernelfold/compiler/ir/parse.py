"""Reading a function, as LLVM prints it, into `ir`."""

import re
from collections.abc import Callable

from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value
from kernelfold.compiler.ir.reader import BARE_NAME, NAME, Line, read, split, type_first
from kernelfold.compiler.ir.scalarise import scalarise
from kernelfold.errors import UnsupportedError

_ATTRIBUTES = re.compile(
    r"\b(?:(?:range|nofpclass|dereferenceable(?:_or_null)?|captures)\([^()]*\)|align \d+|noundef"
    r"|nonnull|noalias|readonly|readnone|writeonly|signext|zeroext|immarg|returned|nofree) "
)
#: The type of each one's result, from those of its operands.
_ON_VECTORS: dict[str, Callable[..., str]] = {
    "extractelement": lambda vector, index: ir.members(vector)[0],
    "insertelement": lambda vector, element, index: vector,
    "shufflevector": lambda left, right, order: order.replace("i32", ir.members(left)[0]),
}
_OPERATION_OF_CALLEE = {callee: op for op, callee in ir.FLOOR_DIVISIONS.items()}


def parse_function(text: str, parameters: dict[str, Value]) -> Function:
    """`text` is the body, every block of it named. `parameters` gives the value of each parameter's name."""
    function = _Parser(parameters).parse(text)
    scalarise(function)
    return function


def _unknown(instruction: str) -> UnsupportedError:
    return UnsupportedError(f"kernelfold cannot read the instruction `{instruction}`")


class _Parser:
    def __init__(self, parameters: dict[str, Value]) -> None:
        self._values: dict[str, Value] = dict(parameters)
        self._blocks: dict[str, Block] = {}
        #: Constant expressions, which become instructions at the start of the function.
        self._constants: list[Instruction] = []

    def parse(self, text: str) -> Function:
        lines = [(each, read(each)) for each in text.splitlines() if each.strip()]
        self._values |= {line.result: ir.make("", "") for _, line in lines if line and line.result}
        blocks, leave = [], Block(instructions=[ir.make("ret", "void")])
        for written, line in lines:
            if not written.startswith(" "):
                blocks.append(self._block("%" + re.findall(BARE_NAME, written)[0]))
                continue
            if not line:
                raise _unknown(written.strip())
            instruction = self._values[line.result] if line.result else ir.make("", "void")
            assert isinstance(instruction, Instruction)
            instruction.location = line.location
            if line.opcode in ("ret", "unreachable"):
                instruction.op, instruction.blocks = "br", [leave]
            else:
                self._fill(instruction, line, blocks[-1].instructions)
            blocks[-1].instructions.append(instruction)
        blocks[0].instructions[:0] = self._constants
        return Function([*blocks, leave])

    def _block(self, name: str) -> Block:
        return self._blocks.setdefault(name, Block())

    def _typed(self, text: str) -> Value:
        return self._value(*type_first(_ATTRIBUTES.sub("", text)))

    def _value(self, type: str, text: str) -> Value:
        if text in self._values:
            self._values[text].type = type
            return self._values[text]
        if text.startswith("@"):
            return self._values.setdefault(text, Value(type, text))
        if text[0] in "{[" and "@" in text:
            return self._aggregate(type, text)
        expression = re.fullmatch(r"([a-z ]+) \((.*)\)", text)
        if not expression or expression[1] == "splat":
            return Value(type, text)
        instruction, inside = ir.make("", type), expression[2]
        if expression[1].split()[0] in ir.ARITHMETIC:
            left, right = split(inside)
            inside = f"{left}, {type_first(right)[1]}"
        line = read(f"  {expression[1]} {inside}")
        assert line
        self._fill(instruction, line, self._constants)
        self._constants.append(instruction)
        return self._values.setdefault(text, instruction)

    def _aggregate(self, type: str, text: str) -> Value:
        """Passes must see each use of a global variable as an operand."""
        whole = Value(type, "undef")
        for index, member in enumerate(map(self._typed, split(text[1:-1]))):
            whole = ir.make("insertvalue", type, whole, member, detail=str(index))
            self._constants.append(whole)
        return whole

    def _fill(self, new: Instruction, line: Line, before: list[Instruction]) -> None:
        """Instructions that `new` needs are appended to `before`."""
        op, rest, parts = line.opcode, line.rest, line.operands
        new.op, new.flags = op, tuple(flag for flag in line.flags if flag not in ("atomic", "weak"))
        if op in ("icmp", "fcmp", "atomicrmw"):
            new.detail, parts[0] = parts[0].split(" ", 1)
        if op in ir.ARITHMETIC or op in ("icmp", "fcmp"):
            type, left = type_first(parts[0])
            new.operands = [self._value(type, left), self._value(type, parts[1])]
            new.type = type if op in ir.ARITHMETIC else re.sub(r"[^ <]+(?=>?$)(?<!>)", "i1", type)
        elif op in ir.CASTS:
            operand, new.type = rest.rsplit(" to ", 1)
            new.operands = [self._typed(operand)]
        elif op in ("select", "fneg", "freeze", "atomicrmw", "cmpxchg"):
            new.operands = list(map(self._typed, parts))
            new.type = f"{{ {new.operands[-1].type}, i1 }}" if op == "cmpxchg" else new.operands[-1].type
        elif op in ("load", "store") and "atomic" not in line.flags:
            new.type = parts[0] if op == "load" else "void"
            new.operands = list(map(self._typed, parts[op == "load" : 2]))
            new.detail = int(parts[2].split()[1])
        elif op == "alloca":
            count = [part for part in parts[1:] if not part.startswith("align")]
            new.type, new.detail = "ptr", ir.size_of(parts[0]) * (int(count[0].split()[1]) if count else 1)
            new.alignment = int(parts[-1].split()[1])
        elif op == "getelementptr":
            self._address(new, parts, before)
        elif op == "phi":
            new.type, parts[0] = type_first(parts[0])
            for value, block in (split(part[1:-1]) for part in parts):
                new.operands.append(self._value(new.type, value))
                new.blocks.append(self._block(block))
        elif op == "br":
            new.operands = [self._typed(part) for part in parts if not part.startswith("label ")]
            new.blocks = [self._block(part[6:]) for part in parts if part.startswith("label ")]
        elif op in ("extractvalue", "insertvalue"):
            new.operands = [self._typed(part) for part in parts if not part.isdigit()]
            new.type, new.detail = new.operands[0].type, ", ".join(filter(str.isdigit, parts))
            for index in parts[1:] if op == "extractvalue" else ():
                new.type = ir.members(new.type)[int(index) if "{" in new.type[:2] else 0]
        elif op == "call":
            self._call(new, line)
        elif op in _ON_VECTORS:
            new.operands = list(map(self._typed, parts))
            new.type = _ON_VECTORS[op](*(each.type for each in new.operands))
        else:
            self._other(new, " ".join([op, *line.flags, rest]))

    def _address(self, new: Instruction, parts: list[str], before: list[Instruction]) -> None:
        type, pointer = f"[0 x {parts[0]}]", self._typed(parts[1])
        steps = []
        for index in map(self._typed, parts[2:]):
            if "{" in type[:2]:
                steps.append((Value("i64", str(ir.layout(type)[2][int(index.text)])), 1))
                type = ir.members(type)[int(index.text)]
            else:
                type = ir.members(type)[0]
                steps.append((index, ir.size_of(type)))
        flags = ("inbounds",) if "inbounds" in new.flags else ()
        for index, scale in steps[:-1]:
            pointer = ir.make("gep", pointer.type, pointer, index, detail=scale, flags=flags)
            before.append(pointer)
        new.op, new.type, new.flags = "gep", pointer.type, flags
        new.operands, new.detail = [pointer, steps[-1][0]], steps[-1][1]

    def _call(self, new: Instruction, line: Line) -> None:
        call = line.call
        if not call:
            raise _unknown(f"call {line.rest}")
        new.type, new.detail = _ATTRIBUTES.sub("", call.result_type), call.callee
        if call.is_fastcc:
            new.flags += ("fastcc",)
        new.operands = [self._typed(part) for part in call.arguments if not part.startswith("metadata")]
        new.op = _OPERATION_OF_CALLEE.get(new.detail, "call")

    def _other(self, new: Instruction, text: str) -> None:
        def slot(match: re.Match[str]) -> str:
            new.operands.append(self._values.setdefault(match[0], Value("ptr", match[0])))
            return f"\0{len(new.operands) - 1}\0"

        new.op, new.detail = "other", re.sub(NAME, slot, text)
