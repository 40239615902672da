"""The loop over a row of threads, for a function that has no barrier."""

from collections.abc import Container
from typing import NamedTuple

from kernelfold.backends.cpu.builder import TRUE, Builder, Helpers, Routine, long
from kernelfold.backends.cpu.host import Isa
from kernelfold.backends.cpu.ir import Function, Value
from kernelfold.backends.cpu.passes import PARAMETERS
from kernelfold.backends.cpu.vector import rewrites, versioning
from kernelfold.backends.cpu.vector.choices import Choice
from kernelfold.backends.cpu.vector.emit import emit, mask_parameter
from kernelfold.backends.cpu.vector.flow import Flow
from kernelfold.backends.cpu.vector.shapes import Shapes

#: A row's routine runs the threads from `START` up to `END`, and the frame of thread 0 is at `FRAMES`.
START, END, FRAMES = Value("i64", "%row.start"), Value("i64", "%row.end"), Value("ptr", "%row.frames")
#: Whether all of them are due in this region.
ALL_DUE = Value("i1", "%all.due")


class Plan(NamedTuple):
    isa: Isa
    choice: Choice
    #: These are the launch's values.
    inputs: list[Value]
    prefetches: bool


class Frames(NamedTuple):
    """What a region of a kernel with barriers keeps in memory."""

    bytes_per_thread: int = 0
    #: All threads store the same in these places.
    common: Container[Value] = ()
    #: If threads may be in different regions, each frame starts with their numbers, and this is the region's.
    region: int | None = None


def define_row(helpers: Helpers, function: Function, plan: Plan, frames: Frames) -> Routine:
    """Spans that pass the function's tests alike run whole vectors of a version without them.

    The vectors between the spans run the function as it is, under a mask.
    """
    choice, out = plan.choice, Builder(helpers, "r")
    lanes, axis = choice.lanes, choice.axis
    position = PARAMETERS[f"{'gid' if choice.crosses_blocks else 'tid'}.{axis}"]
    rewrites.split_inductions(function, Shapes(Flow(function), lanes, axis))
    quick = function.copy()

    def run(routine: Routine, thread: Value, mask: Value | None = None) -> None:
        bindings = {
            position: out.cast("trunc nuw nsw", thread, position.type),
            PARAMETERS["lane"]: Value("i32", "0"),
            PARAMETERS["frame"]: frame_of(thread),
        }
        out.invoke(routine, bindings | ({mask_parameter(choice.edge_lanes): mask} if mask else {}))

    def frame_of(thread: Value) -> Value:
        if not frames.bytes_per_thread:
            return Value("ptr", "null")
        return out.offset(FRAMES, out.op("mul", thread, frames.bytes_per_thread))

    def whole_vectors() -> Value:
        versioning.in_loops(quick, lanes, axis)
        routine = emit(helpers, quick, plan.isa, lanes, axis, True, plan.prefetches)
        stop = out.op("add", start, out.select(span.is_busy, whole, long(lanes)))
        with out.counting(start, stop, lanes) as thread:
            run(routine, thread)
        return whole

    def edge() -> Value:
        routine = emit(helpers, function, plan.isa, choice.edge_lanes, axis, False, plan.prefetches)
        with out.counting(start, out.least(out.op("add", start, lanes), END), choice.edge_lanes) as thread:
            mask = _first_lanes(out, out.op("sub", END, thread), choice.edge_lanes)
            if frames.region is not None:
                due = lanes_in_region(out, frame_of(thread), frames.region, lanes)
                mask = out.select(ALL_DUE, mask, out.op("and", mask, due))
            with out.when(out.op("icmp ne", mask, 0)):
                run(routine, thread, mask)
        return long(lanes)

    next_thread = out.variable_of(START)
    with out.until(next_thread, END) as start:
        first = out.cast("trunc nuw nsw", start, position.type)
        span = versioning.over_span(
            out, quick, Shapes(Flow(quick), lanes, axis), position, first, frames.common
        )
        whole = out.op("and", out.least(span.length, out.op("sub", END, start)), -lanes)
        is_quick = out.both(out.op("icmp ne", whole, 0), TRUE if frames.region is None else ALL_DUE)
        out.write(next_thread, out.op("add", start, out.either(is_quick, whole_vectors, edge, likely=False)))
    inputs = [*PARAMETERS.values(), *plan.inputs, *function.inputs()]
    return out.define([START, END, FRAMES, ALL_DUE, *inputs])


def _first_lanes(out: Builder, count: Value, lanes: int) -> Value:
    """Return a bit for each of so many lanes, which is at least one."""
    missing = out.op("sub", long(lanes), out.least(count, long(lanes)))
    return out.op("lshr", Value(f"i{lanes}", "-1"), out.cast("trunc", missing, f"i{lanes}"))


def lanes_in_region(out: Builder, frame: Value, region: int, lanes: int) -> Value:
    """Return a bit for each lane that the frame shows to be due in this region."""
    is_due = out.op("icmp eq", out.read(f"<{lanes} x i32>", frame.text), region)
    return out.emit(f"i{lanes}", f"bitcast {is_due} to i{lanes}")
