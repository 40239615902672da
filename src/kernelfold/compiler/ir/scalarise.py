"""Splitting LLVM's vectors, which a front end may use for `float32x4` and the like, into their elements.

    %v = load <2 x float>, ptr %p, align 8        %x = load float, ptr %p, align 8
    %y = extractelement %v, 1               =>    %y = load float, ptr (%p + 4), align 4

The passes follow only scalars. A GPU's compiler joins such accesses again, by their alignment.
"""

import math
from typing import Any

from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value, reader

OPERATIONS = ("extractelement", "insertelement", "shufflevector")


def scalarise(function: Function) -> None:
    """A function that does anything else with a vector stays as it is."""
    uses = [inst for inst in function if any(map(_length, (inst, *inst.operands)))]
    if not uses or not all(map(_is_splittable, uses)):
        return
    parts: dict[Value, list[Value]] = {}
    for phi in (inst for inst in uses if inst.op == "phi"):
        parts[phi] = [ir.make("phi", _element(phi)) for _ in range(_length(phi))]
    replaced: dict[Value, Value] = {}

    def elements(value: Value) -> list[Value]:
        return parts.get(value) or _of_constant(value)

    for block in ir.reverse_postorder(function.blocks[0]):
        code: list[Instruction] = []
        for inst in block.instructions:
            inst.operands = [replaced.get(each, each) for each in inst.operands]
            if inst not in uses:
                code.append(inst)
            elif inst.op == "phi":
                code += [each for each in parts[inst] if isinstance(each, Instruction)]
            elif inst.op == "extractelement":
                replaced[inst] = elements(inst.operands[0])[int(inst.operands[1].text)]
            else:
                given = [elements(each) if _length(each) else each for each in inst.operands]
                parts[inst] = _split(inst, given, code)
        block.instructions = code
    for phi in (inst for inst in uses if inst.op == "phi"):
        for at, part in enumerate(parts[phi]):
            assert isinstance(part, Instruction)
            part.operands, part.blocks = [elements(each)[at] for each in phi.operands], list(phi.blocks)
    function.replace(replaced)


def _split(inst: Instruction, given: list[Any], code: list[Instruction]) -> list[Value]:
    """`given` has a list of elements in place of each vector among the operands."""
    if inst.op == "insertelement":
        return [given[1] if at == given[2].integer else each for at, each in enumerate(given[0])]
    if inst.op == "shufflevector":
        return [[*given[0], *given[1]][each.integer or 0] for each in given[2]]
    parts: list[Value] = []
    vector = inst if _length(inst) else inst.operands[0]
    for at in range(_length(vector)):
        part = ir.clone(inst, {})
        part.operands = [each[at] if isinstance(each, list) else each for each in given]
        part.type = _element(inst) if _length(inst) else inst.type
        if inst.op in ("load", "store"):
            offset, pointer = at * ir.size_of(_element(vector)), inst.operands[-1]
            code.append(ir.make("gep", pointer.type, pointer, Value("i64", str(offset)), detail=1))
            part.operands[-1], part.detail = code[-1], math.gcd(inst.detail, offset)
        code.append(part)
        parts.append(part)
    return parts


def _is_splittable(inst: Instruction) -> bool:
    vectors = [each for each in (inst, *inst.operands) if _length(each)]
    if any(each.text[0] == "%" and not isinstance(each, Instruction) for each in vectors):
        return False
    if inst.op in OPERATIONS[:2]:
        return inst.operands[-1].integer in range(_length(inst.operands[0]))
    if inst.op in ("load", "store"):
        return ir.bits(_element(vectors[0])) % 8 == 0
    keeps_length = all(_length(each) == _length(inst) for each in vectors) and len(vectors) > 1
    return inst.op in ("phi", "shufflevector") or (inst.op in ir.ELEMENTWISE - {"gep"} and keeps_length)


def _of_constant(vector: Value) -> list[Value]:
    kind, text = _element(vector), vector.text
    if text[0] == "<":
        return [Value(kind, reader.type_first(each)[1]) for each in reader.split(text[1:-1])]
    if text.startswith("splat"):
        text = reader.type_first(text.removeprefix("splat (")[:-1])[1]
    elif text == "zeroinitializer" and kind[0] == "i":
        text = "0"
    return [Value(kind, text)] * _length(vector)


def _length(value: Value) -> int:
    """Return 0 for what is no vector."""
    return int(value.type[1:].split()[0]) if value.type[:1] == "<" and value.type[1] != "{" else 0


def _element(vector: Value) -> str:
    return ir.members(vector.type)[0]
