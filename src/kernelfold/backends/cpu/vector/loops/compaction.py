"""Lane compaction: a lane gets its next piece of work as soon as it leaves a loop that others are still in.

    loop:  ...                            loop:  if few lanes are left, pause
           br %goes.on, %loop    =>              ...
                                                 br %goes.on, %loop

During a pause, the lanes that have left run the other regions until they come back to the loop, or return and
get the next thread. Lanes then hold unrelated threads, which costs more in each iteration. So a vector first
runs in lockstep, and the next ones are compacted only if many of its lanes sat idle.
"""

from kernelfold.backends.cpu import grid
from kernelfold.backends.cpu.builder import ALIGNED_FRAME, FALSE, TRUE, Bindings, Builder, Routine, long
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import LANE, RUNNING, Uniformity
from kernelfold.backends.cpu.vector.emit.blocks import emit, mask_parameter
from kernelfold.backends.cpu.vector.emit.builder import mask_of
from kernelfold.backends.cpu.vector.loops import tiles
from kernelfold.backends.cpu.vector.loops.tiles import Plan
from kernelfold.backends.cpu.vector.transform import regions
from kernelfold.backends.cpu.vector.transform.regions import NEXT, RETURNED, Partition
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value

#: Counts the loop's iterations. Every few, the loop polls how many lanes are still in it.
_ITERATIONS = Value("ptr", "%turns")
#: In lockstep: the number of polls, and the sum of the lanes that they found.
_POLLS, _FOUND = Value("ptr", "%polls"), Value("ptr", "%lanes.found")
#: A compacted vector pauses when a poll finds no more lanes than this.
_FEWEST = Value("i64", "%fewest.lanes")
#: Mask of the lanes that have just been given a thread.
_GIVEN = Value("i64", "%given.lanes")
#: Whether there are no more threads to give.
_IS_LAST = Value("i1", "%is.last")
_POSITIONS = [value for name, value in PARAMETERS.items() if name.startswith(("tid.", "ctaid.", "gid."))]

#: Fewer polls are too few to show that a vector's lanes were idle for half the time.
_FEWEST_POLLS = 4
#: After one that was, this many vectors are compacted.
_COMPACTED_VECTORS = 64


def run_blocks(out: Builder, function: Function, header: Block, plan: Plan) -> int:
    """Write the code that runs a range of blocks, and return the bytes that it needs for frames."""
    lanes, uniformity = plan.choice.lanes, plan.uniformity(function)
    is_nested = uniformity.flow.depth(header) > 1
    poll = _add_poll(function, header, plan.choice.refill_period)

    blocks, _ = ir.clone_blocks(function.blocks)
    running = ir.make("call", "i64", detail=RUNNING)
    blocks[poll].instructions[:0] = [running, *_add_to(_FOUND, running), *_add_to(_POLLS, long(1))]
    polled = Function(list(blocks.values()))
    plain = emit(out.helpers, polled, plan.isa, plan.uniformity(polled), False, False)

    compactor = _Compactor(out, function, header, poll, plan)
    out.allocas += [f"{place.text} = alloca i64" for place in (_ITERATIONS, _POLLS, _FOUND)]
    # A thread that comes to the loop again and again is long enough for compaction to cost nothing.
    credit = out.variable_of(long(_COMPACTED_VECTORS if is_nested else 0))
    axis = plan.choice.axis
    with grid.each_block(out) as block, grid.each_thread(out, "xyz".replace(axis, "")) as row:
        width = PARAMETERS[f"ntid.{axis}"]

        def place_of(thread: Value) -> Bindings:
            place = {**block, **row, PARAMETERS[f"tid.{axis}"]: thread}
            return place | grid.global_positions(out, place)

        def compact() -> Value:
            with out.counting(first, stop) as thread:
                compactor.give(place_of(thread))
            return out.op("sub", left, 1)

        def in_step() -> Value:
            for place in (_ITERATIONS, _POLLS, _FOUND):
                out.write(place.text, long(0))
            mask = tiles.first_lanes(out, out.op("sub", stop, first), lanes)
            out.invoke(plain, {**place_of(first), mask_parameter(lanes): mask})
            polls, found = out.read("i64", _POLLS.text), out.read("i64", _FOUND.text)
            was_idle = out.op("icmp ule", found, out.op("mul", polls, lanes // 2))
            is_long = out.op("icmp uge", polls, _FEWEST_POLLS)
            return out.select(out.both(was_idle, is_long), long(_COMPACTED_VECTORS), long(0))

        with out.counting(Value("i32", "0"), width, lanes) as first:
            stop, left = out.least(out.op("add", first, lanes), width), out.read("i64", credit)
            out.write(credit, out.either(out.op("icmp ne", left, 0), compact, in_step, likely=False))
    compactor.finish()
    return lanes * compactor.partition.bytes_per_thread


class _Compactor:
    """Writes the code that hands threads to free lanes, and runs the regions whenever none is free."""

    def __init__(self, out: Builder, function: Function, header: Block, poll: Block, plan: Plan) -> None:
        self._out, self._plan, self._lanes = out, plan, plan.choice.lanes
        self._positions = _load_positions(function)
        resume = _add_pause(function, header, poll)
        flow = Flow(function)
        varying = [LANE, *(inst for inst in function if inst.op in ("phi", "load"))]
        uniformity = Uniformity(flow, self._lanes, plan.choice.axis, varying)
        starts = sorted(regions.find_starts(flow, [resume]), key=lambda start: start is resume)
        self.partition = Partition(function, uniformity, uniformity, starts, scatter=True)
        self.partition.allocate(out)
        out.allocas += [
            f"{array.text} = alloca [{self._lanes} x {value.type}]"
            for value, array in self._positions.items()
        ]
        self._advance = self._define_advance()
        out.write(grid.FRAMES.text, Value(f"<{self._lanes} x i32>", f"splat (i32 {RETURNED})"))
        self._free, self._given = out.variable_of(long((1 << self._lanes) - 1)), out.variable_of(long(0))

    def give(self, place: Bindings) -> None:
        out = self._out
        free = out.read("i64", self._free)
        lane = out.call("i64", "llvm.cttz", free, "i1 true")
        for value, array in self._positions.items():
            out.write(out.offset(array, out.op("mul", lane, ir.size_of(value.type))).text, place[value])
        others = out.op("and", free, out.op("sub", free, 1))
        out.write(self._free, others)
        out.write(self._given, out.op("or", out.read("i64", self._given), out.op("xor", free, others)))
        with out.when(out.op("icmp eq", others, 0)):
            out.invoke(self._advance, {_GIVEN: out.read("i64", self._given), _IS_LAST: FALSE})
            out.write(self._given, long(0))
            out.write(self._free, out.cast("zext", out.bits(self._due(out, RETURNED)), "i64"))

    def finish(self) -> None:
        self._out.invoke(self._advance, {_GIVEN: self._out.read("i64", self._given), _IS_LAST: TRUE})

    def _due(self, out: Builder, number: int) -> Value:
        return tiles.lanes_in_region(out, grid.FRAMES, number, self._lanes)

    def _define_advance(self) -> Routine:
        """The routine runs the regions until a lane is free, or at the last until all are."""
        out, plan, lanes = Builder(self._out.helpers, "a"), self._plan, self._lanes

        def run(number: int, mask: Value) -> None:
            region = self.partition.regions[number]
            routine = emit(
                out.helpers, region.function, plan.isa, plan.uniformity(region.function), False, False
            )
            with out.when(out.any(mask)):
                count = out.call("i64", "llvm.ctpop", out.cast("zext", out.bits(mask), "i64"))
                bindings = {
                    mask_parameter(lanes): mask,
                    PARAMETERS["frame"]: grid.FRAMES,
                    _FEWEST: out.call("i64", "llvm.usub.sat", count, long(max(lanes // 16, 1))),
                }
                out.invoke(routine, {**bindings, **region.read_common(out)})

        *others, looping = range(1, len(self.partition.regions))
        again, go_on, done = out.new_label(), out.new_label(), out.new_label()
        out.allocas.append(f"{_ITERATIONS.text} = alloca i64")
        out.write(_ITERATIONS.text, long(0))
        run(0, mask_of(out, _GIVEN, lanes))
        out.jump(again)
        out.start(again)
        for number in others:
            run(number, self._due(out, number))
        free = self._due(out, RETURNED)
        out.branch(out.select(_IS_LAST, out.all(free), out.any(free)), done, go_on)
        out.start(go_on)
        run(looping, self._due(out, looping))
        out.jump(again)
        out.start(done)

        own = [NEXT, grid.FRAMES, *self._positions.values(), *self.partition.common]
        inputs = [_GIVEN, _IS_LAST, PARAMETERS["worker"], *own, *plan.inputs]
        return out.define(inputs, f"noinline {ALIGNED_FRAME}", unaliased=own)


def _load_positions(function: Function) -> dict[Value, Value]:
    """Have each lane read its thread's position from an array, and return the array of each parameter."""
    arrays, loads = {}, {}
    for value in (value for value in function.inputs() if value in _POSITIONS):
        arrays[value], size = Value("ptr", f"{value.text}.of.lanes"), ir.size_of(value.type)
        address = ir.make("gep", "ptr", arrays[value], LANE, detail=size)
        loads[value] = load = ir.make("load", value.type, address, detail=size)
        function.blocks[0].instructions[:0] = [address, load]
    function.replace(dict(loads))
    return arrays


def _add_to(place: Value, amount: Value) -> list[Instruction]:
    old = ir.make("load", "i64", place, detail=8)
    new = ir.make("add", "i64", old, amount)
    return [old, new, ir.make("store", "void", new, place, detail=8)]


def _add_poll(function: Function, header: Block, period: int) -> Block:
    """Return a new, empty block at the top of the loop, which runs once in `period` iterations."""
    rest = header.split(len(header.phis))
    poll = Block(instructions=[ir.branch(rest)])
    counting = _add_to(_ITERATIONS, long(1))
    phase = ir.make("and", "i64", counting[1], long(period - 1))
    is_due = ir.make("icmp", "i1", phase, long(0), detail="eq")
    header.instructions[-1:] = [*counting, phase, is_due, ir.branch(poll, rest, on=is_due)]
    function.blocks[-1:-1] = [poll, rest]
    return poll


def _add_pause(function: Function, header: Block, poll: Block) -> Block:
    """Let a poll leave the loop for a new block before it, from which it resumes. Return that block."""
    before = Flow(function).parent[header]
    resume = before.split(len(before.instructions) - 1)
    pause = Block(instructions=[ir.branch(resume)])
    for phi in header.phis:
        at = phi.blocks.index(resume)
        left = ir.phi(phi.type, {poll: phi})
        pause.instructions.insert(0, left)
        phi.operands[at] = resumed = ir.phi(phi.type, {before: phi.operands[at], pause: left})
        resume.instructions.insert(0, resumed)
    running = ir.make("call", "i64", detail=RUNNING)
    are_few = ir.make("icmp", "i1", running, _FEWEST, detail="ule")
    poll.instructions = [running, are_few, ir.branch(pause, *poll.successors, on=are_few)]
    function.blocks[-1:-1] = [resume, pause]
    return resume
