"""Undoing partial redundancy elimination, where it hides an integer's stride.

    left:   %a = add %i, 1
    right:  %b = add %i, 1                  =>        join:  %j = add %i, 1
    join:   %j = phi [%a, %left], [%b, %right]

Lanes may come by different edges, so the phi counts as varying.
"""

import operator
from collections.abc import Hashable

from kernelfold.backends.cpu.passes.effects import is_recomputable
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value

_BY_CONSTANT = {"add": operator.add, "mul": operator.mul, "shl": operator.lshift}


def recompute(function: Function, flow: Flow) -> None:
    """Compute such an integer where the ways meet."""
    numbers: dict[Value, int] = {}
    table: dict[Hashable, int] = {}
    replaced: dict[Value, Value] = {}

    def number(value: Value) -> int:
        """Values with one number are computed alike, from the same things."""
        return numbers.get(value) or table.setdefault((value.type, value.text), len(table) + 1)

    for block in flow.blocks():
        code: list[Instruction] = []
        for inst in block.instructions:
            inst.operands = [replaced.get(operand, operand) for operand in inst.operands]
            if inst.type[0] in "ip" and is_recomputable(inst):
                key = (inst.op, inst.type, inst.detail, *map(number, inst.operands))
                numbers[inst] = table.setdefault(key, len(table) + 1)
            elif inst.op == "phi" and _may_replace(inst, block, flow):
                computed = [value for value in inst.operands if value.integer is None]
                if len(set(map(number, computed))) != 1:
                    continue
                tested = _tested_for_constants(inst, computed[0], block, flow)
                if tested is not None and (not tested or len(set(computed)) == 1):
                    replaced[inst] = _again(computed, tested, code)
                    numbers[replaced[inst]] = number(computed[0])
        block.instructions[len(block.phis) : len(block.phis)] = code
    function.replace(replaced)


def _may_replace(phi: Instruction, block: Block, flow: Flow) -> bool:
    """The phis at a loop's top and at its exits stand for the values of different iterations."""
    leaves_loop = any(flow.leaves_loop(source, block) for source in phi.blocks)
    return phi.type[0] in "ip" and block not in flow.loops and not leaves_loop


def _tested_for_constants(phi: Instruction, computed: Value, block: Block, flow: Flow) -> list[Value] | None:
    """LLVM puts 0 for `threadIdx.x` on the way on which that was found to be 0.

    Return what was tested for each of the phi's constants, or None if one is not the computed value in this
    way.
    """
    tested = []
    for value, source in zip(phi.operands, phi.blocks, strict=True):
        if value.integer is not None:
            facts = _equalities(source, block, flow)
            found = [
                subject for subject, equal in facts if _evaluate(computed, subject, equal) == value.integer
            ]
            if not found:
                return None
            tested.append(found[0])
    return tested if len(set(tested)) < 2 else None


def _equalities(source: Block, block: Block, flow: Flow) -> list[tuple[Value, int]]:
    """Return the values that are known to equal a constant on this edge."""
    edges, facts = [(source, block)], []
    while source in flow.parent:
        edges += [
            (before, source) for before in flow.predecessors[source] if len(flow.predecessors[source]) == 1
        ]
        source = flow.parent[source]
    for before, after in edges:
        branch = before.instructions[-1]
        test = branch.operands[0] if len(set(branch.blocks)) == 2 else None
        wanted = "eq" if branch.blocks[0] is after else "ne"
        if isinstance(test, Instruction) and test.detail == wanted and test.operands[1].integer is not None:
            facts.append((test.operands[0], int(test.operands[1].text)))
    return facts


def _evaluate(value: Value, subject: Value, equal: int) -> int | None:
    """Work out a value that depends on the subject alone. Only small numbers count, which cannot wrap."""
    if value is subject:
        result = equal
    elif not isinstance(value, Instruction) or value.type not in ("i32", "i64"):
        return None
    elif value.op in ("zext", "sext"):
        return _evaluate(value.operands[0], subject, equal)
    elif value.op in _BY_CONSTANT:
        left, constant = _evaluate(value.operands[0], subject, equal), value.operands[1].integer
        if left is None or constant is None or not 0 <= constant < 1 << 20:
            return None
        result = _BY_CONSTANT[value.op](left, constant)
    else:
        return None
    return result if 0 <= result < 1 << 30 else None


def _again(alike: list[Value], tested: list[Value], code: list[Instruction]) -> Value:
    """What all the ways have in common was computed before they parted."""
    made = [value for value in dict.fromkeys(alike) if isinstance(value, Instruction)]
    is_common = alike[0] in tested if tested else len(made) < 2
    if is_common or not made:
        return alike[0]
    copy = ir.clone(made[0], {})
    copy.operands = [
        _again(list(column), tested, code) for column in zip(*(inst.operands for inst in made), strict=True)
    ]
    copy.flags = (
        () if tested else tuple(flag for flag in copy.flags if all(flag in inst.flags for inst in made))
    )
    code.append(copy)
    return copy
