"""What the instructions that made an integer show of its size and its factors."""

import math

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Instruction, Value


def known_factor(value: Value, depth: int = 6) -> int:
    """Return a number that is sure to divide the value. For 0 that is 0, which any number divides."""
    if value.integer is not None:
        return value.integer
    if not (isinstance(value, Instruction) and depth):
        return 1
    if value.op == "shl":
        return known_factor(value.operands[0], depth - 1) << (value.operands[1].integer or 0) % 64
    if value.op not in ("mul", "add", "sub", "select", "phi", "sext", "zext"):
        return 1
    factors = [known_factor(operand, depth - 1) for operand in value.operands if operand.type != "i1"]
    return math.prod(factors) if value.op == "mul" else math.gcd(*factors) if factors else 1


def is_below(value: Value, limit: int) -> bool:
    """Whether the value, as an unsigned number, is sure to be less than the limit."""
    return _greatest(value, depth=6) < limit


def _greatest(value: Value, depth: int) -> int:
    anything = (1 << ir.bits(value.type)) - 1
    if not isinstance(value, Instruction):
        is_constant = value.integer is not None and value.integer > 0
        return int(value.text) if is_constant else anything
    if value.greatest is not None or not depth:
        return anything if value.greatest is None else value.greatest
    operands = value.operands[1:] if value.op == "select" else value.operands
    if value.op not in ("zext", "freeze", "select", "phi", "and", "urem", "udiv", "lshr", "add", "mul"):
        return anything
    bounds = [_greatest(operand, depth - 1) for operand in operands]
    match value.op:
        case "and" | "urem":
            return min(bounds)
        case "udiv":
            return bounds[0]
        case "lshr":
            return bounds[0] >> (operands[1].integer or 0) % 64
        case "add":
            return min(sum(bounds), anything)
        case "mul":
            return min(bounds[0] * bounds[1], anything)
    return max(bounds)
