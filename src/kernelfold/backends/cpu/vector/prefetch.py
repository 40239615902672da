"""Asking for the memory that the next block will touch.

A block with barriers loads in bursts and then computes, so that the hardware's prefetcher falls behind. A GPU
covers that with other blocks. Here each access also prefetches where it will be in the next block along x.
"""

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.ir import Instruction, Value
from kernelfold.backends.cpu.passes import PARAMETERS
from kernelfold.backends.cpu.vector.builder import VectorBuilder

_CACHE_LINE = 64


def prefetch(out: VectorBuilder, address: Value, start: Value, size: int) -> None:
    """`start` is the lowest of the `size` bytes that `address` covers in this vector."""
    step = _step(out, address, {})
    if not step:
        return
    for offset in range(0, size, _CACHE_LINE):
        ahead = out.emit("ptr", f"getelementptr i8, {start}, {out.op('add', step, offset)}")
        out.call("void", "llvm.prefetch", ahead, "i32 0", "i32 2", "i32 1")


def _step(out: VectorBuilder, value: Value, known: dict[Value, Value | None]) -> Value | None:
    """Return roughly how much a value grows from one block to the next, if at all.

    An error only wastes time.
    """
    if value is PARAMETERS["ctaid.x"]:
        return Value("i64", "1")
    if isinstance(value, Instruction) and value not in known:
        known[value] = _step_of_result(out, value, known)
    return known.get(value)


def _step_of_result(out: VectorBuilder, inst: Instruction, known: dict[Value, Value | None]) -> Value | None:
    if inst.op == "phi":
        # A loop's counter moves as its start does, which is the only operand sure to be in reach.
        flow = out.shapes.flow
        header = next((header for header in flow.loops if inst in header.phis), None)
        return _step(out, inst.operands[inst.blocks.index(flow.parent[header])], known) if header else None
    if inst.op in ("zext", "sext", "trunc", "freeze"):
        return _step(out, inst.operands[0], known)
    if inst.op not in ("add", "or", "gep", "mul", "shl"):
        return None
    left, right = (_step(out, operand, known) for operand in inst.operands)
    if inst.op in ("mul", "shl"):
        step, factor = (left, inst.operands[1]) if left or inst.op == "shl" else (right, inst.operands[0])
        is_plain = out.shapes[factor] == 0 and ir.bits(factor.type) <= 64
        return out.op(inst.op, step, out.cast("sext", factor, "i64")) if step and is_plain else None
    if right and inst.op == "gep":
        right = out.op("mul", right, inst.detail)
    return out.op("add", left, right) if left and right else left or right
