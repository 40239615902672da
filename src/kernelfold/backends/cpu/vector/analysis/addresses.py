"""Addresses as sums of terms, which show when two accesses of one thread lie side by side."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from kernelfold.backends.cpu.passes.effects import is_private, root
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Instruction, Value

#: A longer chain of arithmetic counts as one term.
_DEEPEST = 12
JOINABLE = ("float", "double", "i32", "i64")


class Sum(NamedTuple):
    """Modulo 2**64."""

    #: Each value with its factor.
    terms: frozenset[tuple[Value, int]]
    constant: int


def as_sum(address: Value) -> Sum:
    terms: Counter[Value] = Counter()

    def add(value: Value, factor: int, depth: int) -> int:
        """Return the constant part."""
        if value.integer is not None:
            return factor * value.integer
        if isinstance(value, Instruction) and depth and value.operands and value.operands[-1].type == "i64":
            first, last = value.operands[0], value.operands[-1]
            if value.op in ("add", "sub", "gep") or (value.op == "or" and "disjoint" in value.flags):
                scale = value.detail if value.op == "gep" else -1 if value.op == "sub" else 1
                return add(first, factor, depth - 1) + add(last, factor * scale, depth - 1)
            if value.op in ("mul", "shl") and last.integer is not None:
                scale = last.integer if value.op == "mul" else 1 << last.integer % 64
                return add(first, factor * scale, depth - 1)
        terms[value] += factor
        return 0

    constant = add(address, 1, _DEEPEST)
    return Sum(frozenset(term for term in terms.items() if term[1]), constant)


def accessed_type(access: Instruction) -> str:
    return access.type if access.op == "load" else access.operands[0].type


def is_scattered(access: Instruction, uniformity: Uniformity) -> bool:
    """Whether it is a plain access to a number in global memory, not known to be contiguous or uniform."""
    if access.op not in ("load", "store") or access.flags or is_private(access.operands[-1]):
        return False
    kind = accessed_type(access)
    if kind not in JOINABLE:
        return False
    return uniformity[access.operands[-1]] not in (0, ir.size_of(kind), -ir.size_of(kind))


def are_apart(first: Value, second: Value, unaliased: Container[Value]) -> bool:
    """Whether two addresses are sure to lie in different arrays."""
    roots = root(first), root(second)
    is_known = all(each in unaliased or is_private(each) for each in roots)
    return is_known and roots[0] is not roots[1] and any(each in unaliased for each in roots)
