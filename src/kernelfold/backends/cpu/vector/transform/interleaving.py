"""Joining a thread's accesses to neighbouring elements, such as the components in an array's last axis.

    %x = load double, ptr %p                    %both = load { double, double }, ptr %p
    %q = gep %p, 8                      =>      %x = extractvalue %both, 0
    %y = load double, ptr %q                    %y = extractvalue %both, 1

Each lane's members then move together, and shuffles sort them into vectors.
"""

from collections.abc import Container

from kernelfold.backends.cpu.vector.analysis.addresses import accessed_type
from kernelfold.backends.cpu.vector.analysis.neighbours import runs
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Function, Instruction, Value


def join_neighbours(function: Function, uniformity: Uniformity, unaliased: Container[Value]) -> bool:
    """Return whether any were joined. Loads move up to the first of them, and stores down to the last."""
    size = len(list(function))
    for block in function.blocks:
        code = {inst: [inst] for inst in block.instructions}
        for run in runs(block, uniformity, unaliased):
            members = [access.inst for access in run]
            is_load = members[0].op == "load"
            anchor = min(run) if is_load else max(run)
            distance = Value("i64", str(run[0].address.constant - anchor.address.constant))
            start = ir.make("gep", "ptr", anchor.inst.operands[-1], distance, detail=1)
            kind = f"{{ {', '.join(map(accessed_type, members))} }}"
            code |= {member: [] for member in members}
            code[anchor.inst] = [start, *(_load if is_load else _store)(members, kind, start)]
        block.instructions = [inst for written in code.values() for inst in written]
    return len(list(function)) != size


def _load(members: list[Instruction], kind: str, start: Value) -> list[Instruction]:
    whole = ir.make("load", kind, start, detail=members[0].detail)
    for at, member in enumerate(members):
        member.become("extractvalue", whole, detail=str(at))
    return [whole, *members]


def _store(members: list[Instruction], kind: str, start: Value) -> list[Instruction]:
    code, whole = [], Value(kind, "poison")
    for at, member in enumerate(members):
        code.append(whole := ir.make("insertvalue", kind, whole, member.operands[0], detail=str(at)))
    return [*code, ir.make("store", "void", whole, start, detail=members[0].detail)]
