"""Finding a thread's accesses to neighbouring elements, in one block or in successive iterations."""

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
from kernelfold.compiler.ir import Block, Instruction, Value
from kernelfold.compiler.ir.cfg import as_counter

#: More would keep too many vector registers waiting.
MOST_MEMBERS = 4
#: A loop with a longer body has other work, which hides its accesses.
_LONGEST_BODY = 40
#: The members of more loads in one loop would not fit in the registers.
_MOST_LOADS = 2


class Access(NamedTuple):
    #: Its place in the block.
    at: int
    inst: Instruction
    address: Sum

    @property
    def size(self) -> int:
        return ir.size_of(accessed_type(self.inst))


def runs(block: Block, uniformity: Uniformity, unaliased: Container[Value]) -> list[list[Access]]:
    """Return the accesses that can be joined, in the order of their addresses."""
    found: list[list[Access]] = []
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


def _groups(block: Block, uniformity: Uniformity, unaliased: Container[Value]) -> Iterator[list[Access]]:
    """Yield accesses of one kind, a constant apart, that may all move to the first's place or the last's."""
    open_groups: dict[Hashable, list[Access]] = {}
    #: For each group, the stores that a later load would cross, counting earlier ones that may yet move down.
    passed: dict[Hashable, list[Access]] = {}
    for at, inst in enumerate(block.instructions):
        if inst.op not in ("load", "store") or inst.flags:
            if not (is_pure(inst) or inst.op == "phi"):
                yield from open_groups.values()
                open_groups.clear()
            continue
        access = Access(at, inst, as_sum(inst.operands[-1]))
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
                passed[own] = [
                    each for group in open_groups.values() for each in group if each.inst.op == "store"
                ]
                open_groups[own] = []
            open_groups[own].append(access)


def _may_overlap(first: Access, second: Access, unaliased: Container[Value]) -> bool:
    if first.address.terms == second.address.terms:
        return -second.size < second.address.constant - first.address.constant < first.size
    return not are_apart(first.inst.operands[-1], second.inst.operands[-1], unaliased)


class Walk(NamedTuple):
    """A loop of one block, whose `counter` rises by one until it reaches the `limit`."""

    counter: Instruction
    limit: Value
    #: These move on by one element in each iteration.
    accesses: list[Instruction]


def as_walk(loop: Block, uniformity: Uniformity) -> Walk | None:
    inside, branch = set(loop.instructions), loop.instructions[-1]
    if len(uniformity.flow.loops[loop]) > 1 or len(inside) > _LONGEST_BODY or branch.blocks[-1] is not loop:
        return None
    test = branch.operands[0] if branch.operands else None
    if not (isinstance(test, Instruction) and (test.op, test.detail) == ("icmp", "eq")):
        return None
    for phi in loop.phis:
        counter = as_counter(phi)
        if counter and counter.step.integer == 1 and counter.following in test.operands:
            limit = test.operands[test.operands[0] is counter.following]
            accesses = [
                inst
                for inst in loop.instructions
                if is_scattered(inst, uniformity) and _steps(inst, phi, inside)
            ]
            if (
                accesses
                and limit not in inside
                and sum(each.op == "load" for each in accesses) <= _MOST_LOADS
            ):
                return Walk(phi, limit, accesses)
    return None


def _steps(access: Instruction, counter: Instruction, loop: Container[Value]) -> bool:
    moving = [term for term in as_sum(access.operands[-1]).terms if term[0] in loop]
    return moving == [(counter, ir.size_of(accessed_type(access)))]
