"""Writing a function of `ir` as the front end would: with quoted names, and the typed pointers of LLVM 7.

    %x = load float, ptr %p        =>        %"cast" = bitcast i8* %"p" to float*
                                             %"x" = load float, float* %"cast"

Every pointer is an `i8*` but for the moment of its use.
"""

import re
from typing import NamedTuple

from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value, scalarise
from kernelfold.compiler.optimiser.cleanup import is_pure
from kernelfold.compiler.optimiser.inputs import INTRINSIC, slot_name
from kernelfold.errors import UnsupportedError

#: The flags that LLVM 7 has. It takes them on fewer operations than later releases.
_FLAGS = {
    "nuw",
    "nsw",
    "exact",
    "inbounds",
    "volatile",
    *["fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"],
}
_FLAGGED = {*ir.ARITHMETIC, "fneg", "fcmp", "gep", "load", "store", "call", "cmpxchg", "atomicrmw"}
#: This flag of a back edge's branch forbids unrolling.
ROLLED = "rolled"
_FIRST_LOOP_NODE = 1 << 24
_LIFETIMES = ("llvm.lifetime.start", "llvm.lifetime.end")


class Callee(NamedTuple):
    """A declared function or a piece of inline assembly, with the front end's types."""

    text: str
    result: str
    parameters: list[str]
    #: These stand after a call's arguments.
    attributes: str
    declaration: str


class Variable(NamedTuple):
    type: str
    address_space: str


class Frame(NamedTuple):
    """All of a module but its function's body."""

    name: str
    parameters: list[str]
    attributes: str
    #: The target, the global variables and the metadata.
    rest: list[str]
    variables: dict[str, Variable]
    #: By their names in `ir`.
    callees: dict[str, Callee]

    def is_convergent(self, inst: Instruction) -> bool:
        """Whether threads may have to execute it together."""
        if inst.op != "call" or is_pure(inst) or inst.calls("__nv_", *_LIFETIMES):
            return False
        if inst.calls(INTRINSIC):
            return inst.calls(f"{INTRINSIC}nvvm.") and not inst.calls(f"{INTRINSIC}nvvm.atomic.")
        return "readnone" not in Callee(*self.callees[_unquoted(inst.detail)]).attributes


def check(function: Function, frame: Frame) -> None:
    """Raise UnsupportedError if the function cannot be written."""
    for inst in function:
        is_known = inst.op != "call" or is_pure(inst) or inst.calls(*_LIFETIMES)
        callee = None if is_known else frame.callees.get(_unquoted(inst.detail))
        types = [callee.result, *callee.parameters] if callee else []
        if (
            inst.op in ("other", *scalarise.OPERATIONS)
            or not (is_known or callee)
            or any(re.search(r"\*.*[]}]|\.\.\.", t) for t in types)
        ):
            raise UnsupportedError(f"it has `{ir.spell(inst, inst.operands, inst.type)}`")
        for value in inst.operands:
            if value.text.startswith("splat") or (
                "@" in value.text and _unquoted(value.text[1:]) not in frame.variables
            ):
                raise UnsupportedError(f"it has the constant `{value}`")


def module(function: Function, frame: Frame, helpers: list[str]) -> str:
    """The function is used up."""
    function.renumber(quote=True)
    writer = _Writer(frame)
    for block in function.blocks:
        writer.lines.append(f"{block.name}:")
        for inst in block.instructions:
            writer.write(inst)
    names = ['%"result"', *(f'%"{slot_name(at)[1:]}"' for at in range(len(frame.parameters) - 1))]
    parameters = ", ".join(map(" ".join, zip(frame.parameters, names, strict=True)))
    head = f'define i32 @"{frame.name}"({parameters}){frame.attributes}'
    label, *body = writer.lines
    return "\n".join(
        [
            *frame.rest,
            head,
            "{",
            label,
            *writer.casts.values(),
            *body,
            "}",
            *writer.declarations,
            *helpers,
            "",
        ]
    )


def _unquoted(name: str) -> str:
    return name.strip('"')


def _typed(text: str) -> str:
    return re.sub(r"\bptr( addrspace\(\d\))?", r"i8\1*", text).replace("poison", "undef")


def _pointer_to(element: str, pointer: Value) -> str:
    return f"{element}{pointer.type[2:]}"


class _Writer:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.lines: list[str] = []
        #: The pointers among the parameters, as `i8*`.
        self.casts: dict[int, str] = {}
        self.declarations: dict[str, None] = {}
        self._location = ""

    def write(self, inst: Instruction) -> None:
        # What a pass added belongs to the line before it.
        self._location = inst.location or self._location
        operands, type = list(map(self._operand, inst.operands)), _typed(inst.type)
        flags = tuple(flag for flag in inst.flags if flag in _FLAGS and inst.op in _FLAGGED)
        head, made = " ".join((inst.op, *flags)), type
        match inst.op, operands:
            case "load", [pointer]:
                text = (
                    f"{head} {type}, {self._cast(pointer, _pointer_to(type, pointer))}, align {inst.detail}"
                )
            case "store", [value, pointer]:
                text = ir.spell(
                    inst, [value, self._cast(pointer, _pointer_to(value.type, pointer))], type, flags
                )
            case "gep", [pointer, index]:
                element = f"[{inst.detail} x i8]"
                made = _pointer_to(element, pointer)
                text = ir.spell(inst, [self._cast(pointer, made), index], type, flags)
            case "alloca", []:
                text, made = ir.spell(inst, [], type), f"[{inst.detail} x i8]*"
            case "atomicrmw" | "cmpxchg", [pointer, *values]:
                pointer = self._cast(pointer, _pointer_to(values[0].type, pointer))
                text = ir.spell(inst, [pointer, *values], type, flags)
            case "call", _:
                made, text = self._call(inst, operands, head)
            case "br", _ if ROLLED in inst.flags:
                node = f"!{_FIRST_LOOP_NODE + len(self.lines)}"
                self.declarations[f'{node} = distinct !{{{node}, !{{!"llvm.loop.unroll.disable"}}}}'] = None
                text = f"{ir.spell(inst, operands, type)}, !llvm.loop {node}"
            case "ret", []:
                text = "ret i32 0"
            case _:
                text = ir.spell(inst, operands, type, flags)
        if made != type and type[-1] == "*":
            text = f"bitcast {self._emit(made, text)} to {type}"
        self.lines.append(f"  {'' if type == 'void' else f'{inst.text} = '}{text}{self._location}")

    def _call(self, inst: Instruction, operands: list[Value], head: str) -> tuple[str, str]:
        if inst.calls(*_LIFETIMES):
            name = f'@"{inst.detail}i8"'
            self.declarations[f'declare void {name}(i64 %".1", i8* %".2")'] = None
            return "void", f"call void {name}(i64 -1, {operands[-1]})"
        if (known := self._frame.callees.get(_unquoted(inst.detail))) is None:
            return inst.type, ir.spell(inst, operands, inst.type)
        callee = Callee(*known)
        self.declarations[callee.declaration] = None
        arguments = ", ".join(map(str, map(self._cast, operands, callee.parameters)))
        return callee.result, f"{head} {callee.result} {callee.text}({arguments}){callee.attributes}"

    def _operand(self, value: Value) -> Value:
        type, text = _typed(value.type), value.text
        if text.startswith("@"):
            name = _unquoted(text[1:])
            element, space = self._frame.variables[name]
            return Value(type, f'bitcast ({element} {space}* @"{name}" to {type})')
        if text.startswith(slot_name(0)[:-1]):
            slot, text = int(text.rpartition(".")[2]), f'%"{text[1:]}"'
            if value.type == "ptr":
                self.casts[slot] = (
                    f'  %"bytes.{slot}" = bitcast {self._frame.parameters[slot + 1]} {text} to i8*'
                )
                return Value(type, f'%"bytes.{slot}"')
        return Value(type, text if text[0] == "%" else _typed(text))

    def _cast(self, value: Value, type: str) -> Value:
        return (
            value if value.type == type or type[-1] != "*" else self._emit(type, f"bitcast {value} to {type}")
        )

    def _emit(self, type: str, text: str) -> Value:
        value = Value(type, f'%"typed.{len(self.lines)}"')
        self.lines.append(f"  {value.text} = {text}{self._location}")
        return value
