"""The loops over a tile of threads, for a function that has no barrier.

A tile is some stretch of the lanes' axis, in each row of a block.
"""

import contextlib
from collections.abc import Container, Iterator
from typing import NamedTuple

from kernelfold.backends.cpu import grid
from kernelfold.backends.cpu.builder import TRUE, Bindings, Builder, Helpers, Routine, long
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.cost_model import Choice
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.region_heuristics import is_short_step
from kernelfold.backends.cpu.vector.analysis.uniformity import Uniformity
from kernelfold.backends.cpu.vector.emit.blocks import emit, mask_parameter
from kernelfold.backends.cpu.vector.emit.builder import ramp
from kernelfold.backends.cpu.vector.transform import interleaving, rewrites, unrolling, versioning
from kernelfold.compiler.ir import Function, Value

#: A tile reaches from `START` up to `END` along the lanes' axis.
START, END = Value("i64", "%tile.start"), Value("i64", "%tile.end")
#: Whether all its threads are due in the region that is running.
ALL_DUE = Value("i1", "%all.due")


class Plan(NamedTuple):
    isa: Isa
    choice: Choice
    #: The launch's values.
    inputs: list[Value]
    #: The axes besides the lanes' along which a block may have more than one thread.
    row_axes: str
    prefetches: bool
    #: These inputs point to memory that nothing else reaches.
    unaliased: list[Value]
    #: The threads in a tile's row, if that is known.
    width: int | None
    #: Whether the threads that do anything run one after another.
    in_turn: bool = False

    @property
    def position(self) -> Value:
        """The parameter that counts threads along the lanes' axis."""
        return PARAMETERS[f"{'gid' if self.choice.crosses_blocks else 'tid'}.{self.choice.axis}"]

    def uniformity(self, function: Function) -> Uniformity:
        return Uniformity(Flow(function), self.choice.lanes, self.choice.axis)


class Frames(NamedTuple):
    """What a region keeps in memory. Each vector of the tile has a frame, row after row."""

    bytes_per_thread: int = 0
    #: All threads store the same in these places.
    common: Container[Value] = ()
    #: If threads may be in different regions, each frame starts with their numbers, and this is the region's.
    region: int | None = None


def define_tile(helpers: Helpers, function: Function, plan: Plan, frames: Frames) -> Routine:
    """Spans that pass the function's tests alike run whole vectors of a version without them.

    The vectors between the spans run the function as it is, under a mask.
    """
    if Flow(function).loops:
        rewrites.split_inductions(function, plan.uniformity(function))
    out = Builder(helpers, "r")
    _TileWriter(out, function, plan, frames).write()
    return out.define(
        [START, END, ALL_DUE, grid.FRAMES, *PARAMETERS.values(), *plan.inputs, *function.inputs()]
    )


class _TileWriter:
    def __init__(self, out: Builder, function: Function, plan: Plan, frames: Frames) -> None:
        self._out, self._function, self._plan, self._frames = out, function, plan, frames
        self._lanes = plan.choice.lanes
        self._of_row = [PARAMETERS[f"tid.{axis}"] for axis in "xyz" if axis != plan.choice.axis]
        self._of_row += [PARAMETERS[f"gid.{axis}"] for axis in "xy" if axis != plan.choice.axis]
        #: Whether each vector is run in all rows before the next, so that they share the tests.
        self._rows_inside = bool(plan.row_axes) and plan.choice.keeps_tiles and not plan.in_turn
        #: Whether a row may be long enough for a whole vector.
        self._has_spans = plan.width is None or plan.width >= self._lanes
        if self._has_spans and self._rows_inside:
            uniformity = plan.uniformity(function)
            self._rows_inside = not versioning.depends_on(function, uniformity, plan.position, self._of_row)

    def write(self) -> None:
        out = self._out
        with self._each_row("" if self._rows_inside else self._plan.row_axes) as row:
            next_thread = out.variable_of(START)
            with out.until(next_thread, END) as start:
                done = self._span(row, start) if self._has_spans else self._edge(row, start)
                out.write(next_thread, out.op("add", start, done))

    def _span(self, row: Bindings, start: Value) -> Value:
        """Run the span that starts here, or else one vector. Return how many threads that was."""
        out, plan, quick = self._out, self._plan, self._function.copy()
        # In a short step of a block of one row, most threads may be idle, and an edge costs little.
        is_brief = plan.in_turn or (not plan.row_axes and is_short_step(quick))
        first = out.cast("trunc nuw nsw", start, plan.position.type)
        rising = self._of_row if self._rows_inside else []
        threads = versioning.Threads(plan.position, {**row, plan.position: first}, rising, is_brief)
        span = versioning.over_span(out, quick, plan.uniformity(quick), threads, self._frames.common)
        whole = out.op("and", out.least(span.length, out.op("sub", END, start)), -self._lanes)
        is_quick = out.both(out.op("icmp ne", whole, 0), TRUE if self._frames.region is None else ALL_DUE)
        if plan.in_turn:
            is_quick = out.both(is_quick, out.op("xor", span.is_busy, "true"))
        fills_rows = plan.width is not None and plan.width % self._lanes == 0 and not plan.in_turn
        return out.either(
            TRUE if fills_rows and span.is_endless and self._frames.region is None else is_quick,
            lambda: self._whole_vectors(quick, row, start, whole, span.is_busy),
            lambda: self._edge(row, start),
            likely=False,
        )

    def _emit(self, function: Function, lanes: int, is_full: bool) -> Routine:
        plan = self._plan
        uniformity = Uniformity(Flow(function), lanes, plan.choice.axis)
        if interleaving.join_neighbours(function, uniformity, plan.unaliased):
            uniformity = Uniformity(uniformity.flow, lanes, plan.choice.axis)
        return emit(self._out.helpers, function, plan.isa, uniformity, is_full, plan.prefetches)

    def _whole_vectors(
        self, quick: Function, row: Bindings, start: Value, length: Value, is_busy: Value
    ) -> Value:
        out, plan = self._out, self._plan
        if Flow(quick).loops:
            unrolling.unroll_walks(quick, plan.uniformity(quick))
            versioning.in_loops(quick, self._lanes, plan.choice.axis)
        routine = self._emit(quick, self._lanes, is_full=True)
        stop = out.op("add", start, out.select(is_busy, length, long(self._lanes)))
        with self._each_vector(row, start, stop, self._lanes) as (bindings, _):
            out.invoke(routine, bindings)
        return length

    def _edge(self, row: Bindings, start: Value) -> Value:
        out, lanes = self._out, self._plan.choice.edge_lanes
        routine = self._emit(self._function, lanes, is_full=False)
        stop = out.least(out.op("add", start, self._lanes), END)
        with self._each_vector(row, start, stop, lanes) as (bindings, thread):
            mask = first_lanes(out, out.op("sub", stop, thread), lanes)
            if self._frames.region is not None:
                due = lanes_in_region(out, bindings[PARAMETERS["frame"]], self._frames.region, lanes)
                mask = out.select(ALL_DUE, mask, out.op("and", mask, due))
            with self._each_turn(mask) as running:
                out.invoke(routine, {**bindings, mask_parameter(lanes): running})
        return long(self._lanes)

    @contextlib.contextmanager
    def _each_turn(self, mask: Value) -> Iterator[Value]:
        """Give the lanes that run together, which are never none."""
        out, lanes = self._out, self._plan.choice.edge_lanes
        with contextlib.ExitStack() as stack:
            if self._plan.in_turn:
                lane = stack.enter_context(out.counting(Value("i32", "0"), Value("i32", str(lanes))))
                mask = out.op("and", mask, out.op("icmp eq", ramp("i32", lanes), out.broadcast(lane, lanes)))
            if self._plan.in_turn or self._frames.region is not None:
                stack.enter_context(out.when(out.any(mask)))
            yield mask

    @contextlib.contextmanager
    def _each_row(self, axes: str) -> Iterator[Bindings]:
        """Along the other axes, this gives the first row."""
        with grid.each_thread(self._out, axes) as threads:
            zeros = {value: Value("i32", "0") for value in self._of_row if value.type == "i32"}
            place = {**zeros, **threads}
            yield place | grid.global_positions(self._out, place)

    @contextlib.contextmanager
    def _each_vector(
        self, row: Bindings, start: Value, stop: Value, lanes: int
    ) -> Iterator[tuple[Bindings, Value]]:
        out, plan = self._out, self._plan
        rows = self._each_row(plan.row_axes) if self._rows_inside else contextlib.nullcontext(row)
        vectors = out.counting(start, stop, lanes)
        with contextlib.ExitStack() as loops:
            # A block that matters as such is seldom wider than a vector, and the longer loop belongs inside.
            if plan.choice.crosses_blocks:
                place, thread = loops.enter_context(rows), loops.enter_context(vectors)
            else:
                thread, place = loops.enter_context(vectors), loops.enter_context(rows)
            bindings = {
                plan.position: out.cast("trunc nuw nsw", thread, plan.position.type),
                PARAMETERS["lane"]: Value("i32", "0"),
                PARAMETERS["frame"]: self._frame(place, thread),
            }
            yield {**place, **bindings}, thread

    def _frame(self, row: Bindings, thread: Value) -> Value:
        out, number = self._out, long(0)
        if not self._frames.bytes_per_thread:
            return Value("ptr", "null")
        for axis in reversed(self._plan.row_axes):
            index = out.cast("zext nneg", row[PARAMETERS[f"tid.{axis}"]], "i64")
            number = out.op("add", out.op("mul", number, grid.width(out, axis)), index)
        before = out.op("mul", number, padded(out, out.op("sub", END, START), self._lanes))
        index = out.op("add", before, out.op("sub", thread, START))
        return out.offset(grid.FRAMES, out.op("mul", index, self._frames.bytes_per_thread))


def padded(out: Builder, width: Value, lanes: int) -> Value:
    return out.op("and", out.op("add", width, lanes - 1), -lanes)


def first_lanes(out: Builder, count: Value, lanes: int) -> Value:
    return out.op("icmp slt", ramp("i32", lanes), out.broadcast(out.cast("trunc", count, "i32"), lanes))


def lanes_in_region(out: Builder, frame: Value, region: int, lanes: int) -> Value:
    """Return the mask of the lanes that the frame shows to be due in this region."""
    return out.op("icmp eq", out.read(f"<{lanes} x i32>", frame.text), region)
