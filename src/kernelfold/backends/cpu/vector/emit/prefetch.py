"""Asking early for memory, where the hardware's own prefetcher falls behind."""

import functools
from collections.abc import Callable

from kernelfold.backends.cpu.builder import long
from kernelfold.backends.cpu.passes.effects import root
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.addresses import as_sum
from kernelfold.backends.cpu.vector.emit.builder import VectorBuilder
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Instruction, Value
from kernelfold.compiler.ir.cfg import Counter, as_counter

#: LLVM's degrees of locality.
_FIRST_CACHE, _SECOND_CACHE = "i32 3", "i32 2"
_VECTORS_AHEAD = 3
#: In bytes. The hardware has time to pick up the stream of a longer row.
_SHORT_ROW = 1024
_PAGE = 4096
#: With fewer in a block, its stores stay in order, and prefetching only costs.
_MANY_LOADS = 16


def rows_ahead(out: VectorBuilder, address: Value, size: int, first: Value, step: Value) -> None:
    """Each lane takes `size` bytes of a short row of its own: too many streams for the hardware to follow.

    A later vector's rows lie one after another, and are fetched in that order as these are gone through. Only
    the first pass over an array does so.
    """
    terms, constant = as_sum(address)
    walking = [
        (value, factor) for value, factor in terms if _counter(out, value) and out.uniformity[value] == 0
    ]
    is_walk = [factor for _, factor in walking] in ([4], [8]) if walking else size > 8
    if (
        not is_walk
        or abs(step.integer or 0) > _SHORT_ROW
        or out.prefetched.setdefault(root(address), terms) != terms
    ):
        return
    along = long(constant)
    for counter, factor in walking:
        along = out.op("add", out.op("mul", counter, factor), constant)
    ahead = out.op(
        "add", out.op("mul", step, _VECTORS_AHEAD * out.lanes), out.op("mul", along, out.lanes - 1)
    )
    with out.when(out.op("icmp ule", step, _SHORT_ROW)):
        for offset in range(0, size * out.lanes, ir.CACHE_LINE):
            _fetch(out, out.offset(first, out.op("add", ahead, offset)), _FIRST_CACHE)


def stream_ahead(out: VectorBuilder, start: Value, size: int) -> None:
    """LLVM visits the lines of a long vector in any order, which the hardware does not take for a stream."""
    for offset in range(0, size, ir.CACHE_LINE):
        _fetch(out, out.offset(start, long(_VECTORS_AHEAD * size + offset)), _FIRST_CACHE)


def stores_ahead(out: VectorBuilder, store: Instruction, start: Value, size: int) -> None:
    """After a long computation, LLVM stores a vector's lines as they are ready, which is often backwards."""
    blocks = (block.instructions for block in out.uniformity.flow.order if store in block.instructions)
    if sum(inst.op == "load" for inst in next(blocks, ())) >= _MANY_LOADS:
        stream_ahead(out, start, size)


def _fetch(out: VectorBuilder, address: Value, cache: str) -> None:
    out.call("void", "llvm.prefetch", address, "i32 0", cache, "i32 1")


def next_block(out: VectorBuilder, address: Value, start: Value, size: int) -> None:
    """`start` is the lowest of the `size` bytes that `address` covers in this vector.

    A block with barriers loads in bursts and then computes. A GPU covers that with other blocks. Here each
    access also prefetches where it will be in the next block along x.

    A loop that strides over the next block's data, as over the whole grid, prefetches only for the next
    vector. The places that it visits compete for a few sets of the cache, so nothing stays there for long.
    """

    def by_block(value: Value) -> Value | None:
        counter = _counter(out, value)
        return (
            long(1) if value is PARAMETERS["ctaid.x"] else counter and _growth(out, counter.start, by_block)
        )

    def by_iteration(value: Value) -> Value | None:
        counter = _counter(out, value)
        return counter and out.cast("sext", counter.step, "i64")

    def fetch(distance: Value, cache: str) -> None:
        for offset in range(0, size, ir.CACHE_LINE):
            _fetch(out, out.offset(start, out.op("add", distance, offset)), cache)

    step, iteration = _growth(out, address, by_block), _growth(out, address, by_iteration)
    if step or iteration:
        # Versioning may have hidden the block's position. A loop that leaves the page is then taken for a
        # grid's.
        step, iteration = step or long(_PAGE), iteration or long(0)
        with out.when(out.op("icmp ugt", step, iteration)):
            fetch(step, _SECOND_CACHE)
        with out.when(out.op("icmp ule", step, iteration)):
            fetch(long(size), _FIRST_CACHE)


def _counter(out: VectorBuilder, value: Value) -> Counter | None:
    """Take apart a loop's counter, if its step is the same in all lanes and all iterations."""
    if not (isinstance(value, Instruction) and value.op == "phi" and value.type in ("i32", "i64")):
        return None
    counter = as_counter(value)
    body = next((body for header, body in out.uniformity.flow.loops.items() if value in header.phis), None)
    if not (counter and body) or any(counter.step in block.instructions for block in body):
        return None
    return counter if out.uniformity[counter.step] == 0 else None


def _growth(out: VectorBuilder, root: Value, of_source: Callable[[Value], Value | None]) -> Value | None:
    """Return roughly how much a value grows, given how parameters and phis do. An error only wastes time."""

    @functools.cache
    def growth(value: Value) -> Value | None:
        if not isinstance(value, Instruction) or value.op == "phi":
            return of_source(value)
        if value.op in ("zext", "sext", "trunc", "freeze", "bitcast"):
            return growth(value.operands[0])
        if value.op not in ("add", "or", "gep", "mul", "shl"):
            return None
        left, right = map(growth, value.operands)
        if value.op in ("mul", "shl"):
            step, factor = (
                (left, value.operands[1]) if left or value.op == "shl" else (right, value.operands[0])
            )
            is_plain = out.uniformity[factor] == 0 and ir.bits(factor.type) <= 64
            return out.op(value.op, step, out.cast("sext", factor, "i64")) if step and is_plain else None
        if right and value.op == "gep":
            right = out.op("mul", right, value.detail)
        return out.op("add", left, right) if left and right else left or right

    return growth(root)
