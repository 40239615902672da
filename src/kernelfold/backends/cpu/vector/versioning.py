"""Making a version of a function that lacks its tests of bounds and signs, for the threads that pass them.

Most of these tests come out alike for long spans of a row. Scalar code works out how far from a given thread they all
do, and that span runs without masks, wrap-around or division. A test that also changes with a loop's counter is made
once at the top of each turn, and the first turn that fails it goes on in a copy of the loop as it was.
"""

import itertools
from collections.abc import Callable, Container
from typing import NamedTuple

from kernelfold.backends.cpu import ir
from kernelfold.backends.cpu.builder import FALSE, TRUE, Bindings, Builder, long
from kernelfold.backends.cpu.ir import Block, Function, Instruction, Value
from kernelfold.backends.cpu.passes import PARAMETERS
from kernelfold.backends.cpu.vector import speculation
from kernelfold.backends.cpu.vector.builder import Speculation
from kernelfold.backends.cpu.vector.flow import Flow, as_counter
from kernelfold.backends.cpu.vector.shapes import LANE, Shapes, is_pure, linear_stride
from kernelfold.backends.cpu.vector.speculation import Piece

#: A piece has to be this many vectors long. With shorter ones, too few vectors would get the quick version.
_SHORTEST_PIECE = 8
#: These say nothing of where in the grid or in the data a thread is.
_WITHIN_BLOCK = {PARAMETERS[f"{register}.{axis}"] for register in ("tid", "ntid") for axis in "xyz"}
_WITHIN_BLOCK |= {PARAMETERS["lane"], LANE}


class Span(NamedTuple):
    #: The function holds for this many threads.
    length: Value
    #: Whether they may have any effect that one vector of them would not.
    is_busy: Value


class Threads(NamedTuple):
    """The threads that a span is to cover."""

    #: This parameter counts them along the row.
    position: Value
    #: These are the parameters' values in the first of them.
    first: Bindings
    #: These parameters count rows, if the span covers several.
    rising: Container[Value]


def depends_on(function: Function, shapes: Shapes, position: Value, rows: list[Value]) -> bool:
    """Whether a span that covers all rows would have to keep tests that one of a single row need not."""

    def removed(rising: Container[Value]) -> set[Instruction]:
        analysis = _across_span(
            Builder({}), function, shapes, Threads(position, {row: row for row in rows}, rising)
        )
        return {inst for pieces in analysis.pieces.values() for inst in pieces if shapes[inst] is None}

    return not removed(rows) >= removed(())


def _across_span(out: Builder, function: Function, shapes: Shapes, threads: Threads) -> "_Analysis":
    def leaf(value: Value) -> Speculation | None:
        stride = 1 if value is threads.position else shapes[value]
        if (
            isinstance(value, Instruction)
            or value in threads.rising
            or (stride and value is not threads.position)
        ):
            return None
        return Speculation(stride or 0, threads.first.get(value, value))

    least = {value: first for value, first in threads.first.items() if value in threads.rising}
    return _Analysis(out, function, shapes, leaf, shapes.flow.blocks(), least)


def over_span(
    out: Builder, function: Function, shapes: Shapes, threads: Threads, common: Container[Value]
) -> Span:
    """Rewrite the function for a span of threads, and write the code that says how long that is.

    All threads store the same in the `common` places.
    """
    analysis, position = _across_span(out, function, shapes, threads), threads.position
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
    return Span(length, is_busy)


def _has_effect(inst: Instruction, common: Container[Value]) -> bool:
    if inst.op == "store":
        return inst.operands[1] not in common
    return inst.op not in ("load", "phi", "br", "ret", "alloca") and not is_pure(inst)


def in_loops(function: Function, lanes: int, axis: str) -> None:
    """Version the loops that have such tests left, from the outermost inwards."""
    copies: set[Block] = set()
    for depth in itertools.count(1):
        shapes = Shapes(Flow(function), lanes, axis)
        flow = shapes.flow
        headers = [header for header in flow.loops if flow.depth(header) == depth and header not in copies]
        if not headers:
            return
        for header in headers:
            copies.update(_version_loop(function, shapes, header))


def _version_loop(function: Function, shapes: Shapes, header: Block) -> list[Block]:
    """Return the blocks of the loop's copy, if it gets one."""
    body = shapes.flow.blocks(shapes.flow.loops[header])
    inside = {inst for block in body for inst in block.instructions}.difference(header.phis)
    out, leaves = Builder({}, header.name), []

    def leaf(value: Value) -> Speculation | None:
        stride = shapes[value]
        if value in inside or stride is None:
            return None
        leaves.append(value)
        return Speculation(stride, value)

    analysis = _Analysis(out, function, shapes, leaf, body, None)
    if not any(analysis.pieces.values()):
        return []
    holds = TRUE
    for block, pieces in analysis.pieces.items():
        fits = out.both(*(speculation.guard(out, piece, shapes.lanes) for piece in pieces.values()))
        holds = out.both(holds, out.select(analysis.may_run[block], fits, TRUE))

    blocks, values = ir.clone_blocks(body)
    for block in body:
        for phi in (
            phi for after in dict.fromkeys(block.successors) if after not in blocks for phi in after.phis
        ):
            value = phi.operands[phi.blocks.index(block)]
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


class _Analysis:
    """Follows the integers that are linear in the thread's position, or piece by piece linear, through some blocks.

    It writes scalar code for the first thread's values. That code runs whether or not the blocks do, so it promises
    nothing and divides by no zero.
    """

    def __init__(
        self,
        out: Builder,
        function: Function,
        shapes: Shapes,
        leaf: Callable[[Value], Speculation | None],
        blocks: list[Block],
        least: Bindings | None,
    ) -> None:
        """For a span, `least` has the first values of the parameters that count rows. For a loop it is None."""
        self._least_of, is_span = least or {}, least is not None
        self._out, self._function, self._shapes, self._leaf, self._is_span = (
            out,
            function,
            shapes,
            leaf,
            is_span,
        )
        self._users = function.users()
        self._known: dict[Value, Speculation | None] = {}
        #: These depend on nothing but constants and the thread's place in its block.
        self._within_block: set[Value] = set(_WITHIN_BLOCK)
        #: For each block, these are its instructions that the new version takes for linear.
        self.pieces: dict[Block, dict[Instruction, Piece]] = {block: {} for block in blocks}
        #: For each block, this is false only if none of the threads comes there.
        self.may_run: dict[Block, Value] = {blocks[0]: TRUE}
        for block in blocks:
            if block not in self.may_run:
                self.may_run[block] = self._may_run(block)
            for inst in block.instructions:
                if all(value in self._within_block or value.text[0] != "%" for value in inst.operands):
                    self._within_block.add(inst)
                if inst.type[0] == "i" and is_pure(inst) and inst.op != "extractvalue":
                    self._known[inst] = self._follow(inst, block)

    def _of(self, value: Value) -> Speculation | None:
        if value not in self._known:
            found = (
                self._leaf(value) if value.type[0] == "i" and value.text not in ("undef", "poison") else None
            )
            if found and value.text[0] == "%":
                found = found._replace(first=self._out.freeze(found.first))
            self._known[value] = found
        return self._known[value]

    def _may_run(self, block: Block) -> Value:
        out, flow = self._out, self._shapes.flow
        if flow.reconverges(block) and flow.parent[block] in self.may_run:
            return self.may_run[flow.parent[block]]
        result = FALSE
        for source in (source for source in flow.predecessors[block] if source in self.may_run):
            edge, branch = self.may_run[source], source.instructions[-1]
            if branch.operands and len(set(branch.blocks)) == 2 and (test := self._of(branch.operands[0])):
                edge = out.both(
                    edge, test.first if branch.blocks[0] is block else out.op("xor", test.first, "true")
                )
            result = edge if result is FALSE else out.op("or", result, edge)
        return result

    def _follow(self, inst: Instruction, block: Block) -> Speculation | None:
        out, operands = self._out, [self._of(value) for value in inst.operands]
        known = {value: found for value, found in zip(inst.operands, operands, strict=True) if found}
        stride = linear_stride(inst, lambda value: known[value].stride if value in known else None)
        if inst.op in ("zext", "sext") and known and self._shapes[inst]:
            stride = self._shapes[inst]
        divisor = inst.operands[-1].integer
        may_trap = inst.op in ir.DIVISIONS and inst.op not in ir.FLOOR_DIVISIONS and (divisor or 0) < 1
        if stride is not None and not may_trap:
            linear = ir.make("add", inst.type) if stride and inst.op == "or" else inst
            firsts = [known[value].first for value in inst.operands]
            first = out.emit(inst.type, ir.spell(linear, firsts, inst.type, ()))
            may_be_poison = inst.op in ("shl", "lshr", "ashr", "call")
            return Speculation(stride, out.freeze(first) if may_be_poison else first)

        piece = self._piece(inst, operands)
        if piece:
            self.pieces[block][inst] = piece
        return piece and Speculation(piece.stride, piece.first)

    def _piece(self, inst: Instruction, operands: list[Speculation | None]) -> Piece | None:
        wraps = speculation.is_sign_test(inst) and self._only_in_addresses(inst)
        if self._is_span and wraps and not operands[0]:
            return self._never_negative(inst)
        is_same_in_vector = self._shapes[inst] is not None
        if is_same_in_vector and not self._is_span:
            return None
        if not is_same_in_vector and inst in self._within_block and (wraps or inst.op == "icmp"):
            # Such as `threadIdx.x == 0`, it would fail in every block, which may be a single vector.
            return None
        if inst.op == "icmp" and inst.detail in ("eq", "ne") and not self._is_span:
            return None
        is_settled = inst.op == "select" and operands[0] and operands[0].first in (TRUE, FALSE)
        if inst.op in ("select", "call") and not (is_settled or self._only_in_addresses(inst)):
            return None
        return speculation.piece_of(self._out, inst, operands, _SHORTEST_PIECE * self._shapes.lanes, wraps)

    def _only_in_addresses(self, value: Instruction) -> bool:
        """Whether it is used for nothing but indexing, as Python's wrap-around of negative indices is."""
        seen, waiting = {value}, [value]
        while waiting:
            source = waiting.pop()
            for user in self._users[source]:
                is_step = user.op in ("add", "mul", "shl", "select", "freeze", "sext", "zext")
                is_mask = user.op == "and" and source.op == "ashr"
                if is_step or is_mask or speculation.is_sign_test(user):
                    if user not in seen:
                        seen.add(user)
                        waiting.append(user)
                elif user.op not in ("gep", "inttoptr"):
                    return False
        return True

    def _never_negative(self, test: Instruction) -> Piece | None:
        """Prove an index that rises with some loops' counters from its value in their first turns."""
        index = test.operands[0]
        if index.type != "i64" or not self._rises(index, self._shapes[index] != 0, depth=8):
            return None
        conditions: list[Value] = []
        self._at_least_zero(index, conditions, 1 << 62)
        return Piece(0, speculation.sign_if_not_negative(test), tuple(conditions))

    def _terms(self, value: Value) -> list[Value]:
        """Return what a value is the sum or the product of. For a counter, that is its start and its step."""
        if not isinstance(value, Instruction):
            return []
        if value.op in ("add", "mul") or (value.op == "or" and "disjoint" in value.flags):
            return value.operands
        if value.op == "zext" and value.operands[0] in self._least_of:
            return [value.operands[0], long(0)]
        if value.op == "shl" and value.operands[1].integer is not None:
            return [value.operands[0], long(1 << value.operands[1].integer % 64)]
        counter = as_counter(value) if value.op == "phi" else None
        return [counter.start, counter.step] if counter else []

    def _rises(self, value: Value, may_start_below: bool, depth: int) -> bool:
        """Only in an index that moves with the thread can a negative constant be made up for, in most threads."""
        if value.integer is not None and value is not LANE:
            return -(1 << 31) * may_start_below <= value.integer < 1 << 31
        if found := self._known.get(value) or (not isinstance(value, Instruction) and self._of(value)):
            return found.stride >= 0
        if value in self._least_of:
            return True
        terms = self._terms(value)
        is_sum = isinstance(value, Instruction) and value.op in ("add", "or")
        return bool(depth and terms) and all(
            self._rises(term, may_start_below and is_sum, depth - 1) for term in terms
        )

    def _at_least_zero(self, value: Value, conditions: list[Value], limit: int) -> Value:
        least = self._least(value, conditions)
        conditions.append(self._out.op("icmp ult", least, limit))
        return least

    def _least(self, value: Value, conditions: list[Value]) -> Value:
        """An index is taken not to overflow, since it would have left every array long before."""
        if found := self._of(value):
            return found.first
        if not isinstance(value, Instruction):
            return self._out.cast("zext", self._least_of[value], "i64")
        left, right = self._terms(value)
        if value.op == "phi":
            self._at_least_zero(right, conditions, 1 << 41)
            return self._least(left, conditions)
        if value.op in ("mul", "shl"):
            factors = [self._at_least_zero(term, conditions, 1 << 31) for term in (left, right)]
            return self._out.op("mul", *factors)
        return self._out.op("add", self._least(left, conditions), self._least(right, conditions))

    def rewrite(self, distance: Value) -> None:
        """Replace each instruction by its piece. `distance` counts threads from the first."""
        pieces = {inst: piece for found in self.pieces.values() for inst, piece in found.items()}
        replacements: dict[Value, Value] = {}
        for inst, piece in pieces.items():
            if piece.same_as:
                replacements[inst] = replacements.get(piece.same_as, piece.same_as)
            elif not piece.stride:
                replacements[inst] = Value(inst.type, piece.first.text)
        for block in self._function.blocks:
            instructions = []
            for inst in block.instructions:
                if inst in pieces and inst not in replacements:
                    steps = [ir.make("mul", "i64", distance, long(pieces[inst].stride))]
                    if inst.type != "i64":
                        steps.append(ir.make("trunc", inst.type, steps[0]))
                    instructions += steps
                    inst.op, inst.flags = "add", ()
                    inst.operands = [Value(inst.type, pieces[inst].first.text), steps[-1]]
                instructions.append(inst)
            block.instructions = instructions
        self._function.replace(replacements)
