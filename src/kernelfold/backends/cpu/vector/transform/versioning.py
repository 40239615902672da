"""Versioning: a copy of a function without its tests of bounds and signs, for the threads that pass them.

    %inside = icmp slt %i, %n                     once:  %length = sub %n, %i0
    br %inside, %body, %exit            =>        for %length threads:  br true, %body, %exit

Most such tests come out alike for long spans of a row, which then run without masks, wrap-around or division.
A test that also changes with a loop's counter is made once at the top of each iteration. The first iteration
that fails it goes on in a copy of the loop as it was.
"""

import itertools
from collections.abc import Container
from typing import NamedTuple

from kernelfold.backends.cpu.builder import FALSE, TRUE, Bindings, Builder, long
from kernelfold.backends.cpu.passes.effects import is_pure
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import LANE, Uniformity
from kernelfold.backends.cpu.vector.transform.pieces import (
    Speculation,
    guard,
)
from kernelfold.backends.cpu.vector.transform.piecewise import AcrossSpan, InLoop, Piecewise
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value


class Span(NamedTuple):
    #: The function holds for this many threads.
    length: Value
    #: Whether they may have any effect that one vector of them would not.
    is_busy: Value
    #: Whether it is sure to hold for all threads.
    is_endless: bool


class Threads(NamedTuple):
    """The threads that a span is to cover."""

    #: This parameter counts them along the row.
    position: Value
    #: The parameters' values in the first of them.
    first: Bindings
    #: These parameters count rows, if the span covers several.
    rising: Container[Value]
    #: Whether a test of a thread's place in its block, such as `threadIdx.x == 0`, is to end a span too.
    tests_places: bool = False


def depends_on(function: Function, uniformity: Uniformity, position: Value, rows: list[Value]) -> bool:
    """Whether a span that covers all rows would have to keep tests that one of a single row need not."""

    def removed(rising: Container[Value]) -> set[Instruction]:
        analysis = _across_span(
            Builder({}), function, uniformity, Threads(position, {row: row for row in rows}, rising)
        )
        return {inst for pieces in analysis.pieces.values() for inst in pieces if uniformity[inst] is None}

    return not removed(rows) >= removed(())


def _across_span(out: Builder, function: Function, uniformity: Uniformity, threads: Threads) -> Piecewise:
    def leaf(value: Value) -> Speculation | None:
        stride = 1 if value is threads.position else uniformity[value]
        if (
            isinstance(value, Instruction)
            or value in threads.rising
            or (stride and value is not threads.position)
        ):
            return None
        return Speculation(stride or 0, threads.first.get(value, value))

    least = {value: first for value, first in threads.first.items() if value in threads.rising}
    return AcrossSpan(out, function, uniformity, leaf, least, threads.tests_places)


def over_span(
    out: Builder, function: Function, uniformity: Uniformity, threads: Threads, common: Container[Value]
) -> Span:
    """Rewrite the function for a span of threads, and write the code that says how long that is.

    All threads store the same in the `common` places.
    """
    analysis, position = _across_span(out, function, uniformity, threads), threads.position
    length, is_busy = long(-1), FALSE
    for block, pieces in analysis.pieces.items():
        reach = long(-1)
        for piece in pieces.values():
            for room in piece.rooms:
                steps = out.op("udiv", out.cast("zext", room.distance, "i64"), room.step)
                reach = out.least(reach, out.call("i64", "llvm.uadd.sat", steps, long(1)))
        reach = out.select(
            out.both(*(test for piece in pieces.values() for test in piece.conditions)), reach, long(0)
        )
        length = out.least(length, out.select(analysis.may_run[block], reach, long(-1)))
        if any(_has_effect(inst, common) for inst in block.instructions):
            is_busy = out.op("or", is_busy, analysis.may_run[block])

    wide = ir.make("zext" if position.type == "i32" else "bitcast", "i64", position)
    distance = ir.make("sub", "i64", wide, out.cast("zext", threads.first[position], "i64"))
    function.blocks[0].instructions[:0] = [wide, distance]
    analysis.rewrite(distance)
    pieces_of_all = (piece for pieces in analysis.pieces.values() for piece in pieces.values())
    return Span(length, is_busy, not any(piece.rooms or piece.conditions for piece in pieces_of_all))


def _has_effect(inst: Instruction, common: Container[Value]) -> bool:
    if inst.op == "store":
        return inst.operands[1] not in common
    return inst.op not in ("load", "phi", "br", "ret", "alloca") and not is_pure(inst)


def in_loops(function: Function, lanes: int, axis: str) -> None:
    """Version the loops that have such tests left, from the outermost inwards."""
    copies: set[Block] = set()
    for depth in itertools.count(1):
        flow = Flow(function)
        headers = [header for header in flow.loops if flow.depth(header) == depth and header not in copies]
        if not headers:
            return
        uniformity = Uniformity(flow, lanes, axis)
        for header in headers:
            copies.update(_version_loop(function, uniformity, header))


def _version_loop(function: Function, uniformity: Uniformity, header: Block) -> list[Block]:
    """Return the blocks of the loop's copy, if it gets one."""
    body = uniformity.flow.blocks(uniformity.flow.loops[header])
    inside = {inst for block in body for inst in block.instructions}.difference(header.phis)
    out, leaves = Builder({}, header.name), []

    def leaf(value: Value) -> Speculation | None:
        stride = uniformity[value]
        if value in inside or stride is None:
            return None
        leaves.append(value)
        return Speculation(stride, value)

    analysis = InLoop(out, function, uniformity, leaf, body)
    if not any(analysis.pieces.values()):
        return []
    holds = TRUE
    for block, pieces in analysis.pieces.items():
        fits = out.both(*(guard(out, piece, uniformity.lanes) for piece in pieces.values()))
        holds = out.both(holds, out.select(analysis.may_run[block], fits, TRUE))

    blocks, values = ir.clone_blocks(body)
    for block in body:
        for phi in (
            phi for after in dict.fromkeys(block.successors) if after not in blocks for phi in after.phis
        ):
            value = phi.incoming(block)
            phi.operands.append(values.get(value, value))
            phi.blocks.append(blocks[block])
    bridge = Block(instructions=[ir.branch(blocks[header])])
    for phi, copy in zip(header.phis, blocks[header].phis, strict=True):
        handed = ir.phi(phi.type, {header: phi})
        bridge.instructions.insert(0, handed)
        entering = next(at for at, source in enumerate(phi.blocks) if source not in blocks)
        copy.operands[entering], copy.blocks[entering] = handed, bridge
    function.blocks[-1:-1] = [bridge, *blocks.values()]

    rest = header.split(len(header.phis))
    function.blocks.insert(function.blocks.index(header) + 1, rest)
    tests = ir.make("verbatim", "void", *leaves, detail=out.lines)
    header.instructions[-1:] = [tests, ir.branch(rest, bridge, on=holds)]
    analysis.rewrite(LANE)
    return list(blocks.values())
