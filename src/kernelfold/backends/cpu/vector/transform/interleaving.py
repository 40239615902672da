"""Joining a thread's accesses to neighbouring elements, such as the components in an array's last axis.

    %x = load double, ptr %p                    %both = load { double, double }, ptr %p
    %q = gep %p, 8                      =>      %x = extractvalue %both, 0
    %y = load double, ptr %q                    %y = extractvalue %both, 1

Each lane's members then move together, and shuffles sort them into vectors.
"""

from collections.abc import Container, Hashable, Iterator
from typing import NamedTuple

from kernelfold.backends.cpu.passes.effects import is_pure
from kernelfold.backends.cpu.vector.analysis.addresses import (
    Sum,
    accessed_type,
    are_apart,
    as_sum,
    is_scattered,
)
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value

#: More would keep too many vector registers waiting.
MOST_MEMBERS = 4


class _Access(NamedTuple):
    #: Its place in the block.
    at: int
    inst: Instruction
    address: Sum

    @property
    def size(self) -> int:
        return ir.size_of(accessed_type(self.inst))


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


def runs(block: Block, uniformity: Uniformity, unaliased: Container[Value]) -> list[list[_Access]]:
    """Return the accesses that can be joined, in the order of their addresses."""
    found: list[list[_Access]] = []
    if sum(is_scattered(inst, uniformity) for inst in block.instructions) < 2:
        return found
    for group in _groups(block, uniformity, unaliased):
        found.append([])
        for access in sorted(group, key=lambda access: access.address.constant):
            run = found[-1]
            if len(run) == MOST_MEMBERS or (
                run and run[-1].address.constant + access.size != access.address.constant
            ):
                found.append([])
            found[-1].append(access)
    return [run for run in found if len(run) > 1]


def _groups(block: Block, uniformity: Uniformity, unaliased: Container[Value]) -> Iterator[list[_Access]]:
    """Yield accesses of one kind, a constant apart, that may all move to the first's place or the last's."""
    open_groups: dict[Hashable, list[_Access]] = {}
    #: For each, the stores that a later load would have to move above.
    passed: dict[Hashable, list[_Access]] = {}
    for at, inst in enumerate(block.instructions):
        if inst.op not in ("load", "store") or inst.flags:
            if not (is_pure(inst) or inst.op == "phi"):
                yield from open_groups.values()
                open_groups.clear()
            continue
        access = _Access(at, inst, as_sum(inst.operands[-1]))
        own = (inst.op, accessed_type(inst), access.address.terms)
        for key, group in list(open_groups.items()):
            if group[0].inst.op == "store":
                is_blocked = any(_may_overlap(access, member, unaliased) for member in group)
            else:
                is_blocked = key == own and any(_may_overlap(access, each, unaliased) for each in passed[key])
                passed[key] += [access] * (inst.op == "store")
            if is_blocked:
                yield open_groups.pop(key)
        if is_scattered(inst, uniformity):
            if own not in open_groups:
                open_groups[own], passed[own] = [], []
            open_groups[own].append(access)


def _may_overlap(first: _Access, second: _Access, unaliased: Container[Value]) -> bool:
    if first.address.terms == second.address.terms:
        return -second.size < second.address.constant - first.address.constant < first.size
    return not are_apart(first.inst.operands[-1], second.inst.operands[-1], unaliased)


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
