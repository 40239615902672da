"""The order in which blocks, regions and rows of threads run."""

from kernelfold.backends.cpu import grid, ir
from kernelfold.backends.cpu.builder import FALSE, TRUE, Bindings, Builder, Routine, long
from kernelfold.backends.cpu.ir import Block, Function, Value
from kernelfold.backends.cpu.passes import PARAMETERS
from kernelfold.backends.cpu.vector import regions, rewrites, rows
from kernelfold.backends.cpu.vector.flow import Flow
from kernelfold.backends.cpu.vector.regions import NEXT, RETURNED, Partition
from kernelfold.backends.cpu.vector.rows import Frames, Plan
from kernelfold.backends.cpu.vector.shapes import LANE, Shapes
from kernelfold.compiler.abi import DIVERGENT_BARRIER

#: Threads add their votes to the first as they come to a barrier, and find the sum in the second after it.
_VOTES, _SUM = Value("ptr", "%votes"), Value("ptr", "%votes.sum")
_OF_THREAD = [LANE, *(PARAMETERS[name] for name in ("tid.x", "tid.y", "tid.z", "lane"))]


def _other_axes(plan: Plan) -> str:
    return "xyz".replace(plan.choice.axis, "")


def without_barriers(out: Builder, function: Function, plan: Plan) -> None:
    """If the kernel allows it, a row goes on through the following blocks."""
    choice, axis = plan.choice, plan.choice.axis
    row = rows.define_row(out.helpers, function, plan, Frames())

    def each_row(block: Bindings, start: Value, end: Value) -> None:
        with grid.each_thread(out, _other_axes(plan)) as thread:
            place = {**block, **thread}
            out.invoke(row, place | grid.global_positions(out, place) | {rows.START: start, rows.END: end})

    width = grid.width(out, axis)
    axes = axis + _other_axes(plan) if choice.crosses_blocks else "xyz"
    with grid.each_run(out, axes, choice.crosses_blocks) as (block, count):
        if not choice.crosses_blocks:
            each_row(block, long(0), width)
            return
        start = grid.first_thread(out, block, axis)
        end = out.op("add", start, out.op("mul", count, width))
        tile = out.op("sub", end, start)
        if choice.keeps_tiles:
            height = out.op("mul", *(PARAMETERS[f"ntid.{other}"] for other in _other_axes(plan)))
            tile = out.select(out.op("icmp eq", height, 1), tile, _padded(out, width, choice.lanes))
        with out.counting(start, end, tile) as first:
            each_row(block, first, out.least(out.op("add", first, tile), end))


def _padded(out: Builder, width: Value, lanes: int) -> Value:
    return out.op("and", out.op("add", width, lanes - 1), -lanes)


def between_barriers(out: Builder, function: Function, plan: Plan) -> int:
    """Run each region for all threads of the block in turn. Return the bytes of frame that a thread needs."""
    released = _cut_at_barriers(function)
    shapes, starts = _shapes_in_block(function, plan, released)
    scatter = any(shapes.divergence.waiting[start] for start in starts)
    # A barrier opens only when no thread can go on without it, so those that it holds come last.
    starts.sort(key=released.__contains__)
    partition = Partition(function, shapes, starts, scatter)
    for place, type in {**partition.common, NEXT: partition.set_type, _VOTES: "i32", _SUM: "i32"}.items():
        out.allocas.append(f"{place.text} = alloca {type}")

    with grid.each_block(out) as block:
        out.write(_VOTES.text, Value("i32", "0"))
        runner = _RegionRunner(out, plan, partition, block, released)
        if scatter:
            runner.scattered()
        else:
            runner.together()
    return partition.bytes_per_thread


def _cut_at_barriers(function: Function) -> set[Block]:
    """End a block at each barrier, and return the blocks that follow."""
    users, has_warps = function.users(), bool(function.calls("kf.warp."))
    released, sums = set(), {}
    for block in list(function.blocks):
        for call in [inst for inst in block.instructions if inst.calls("kf_barrier")][::-1]:
            after = block.split(block.instructions.index(call) + 1)
            function.blocks.insert(function.blocks.index(block) + 1, after)
            released.add(after)
            if users[call]:
                sums[call] = ir.make("load", "i32", _SUM, detail=4)
                after.instructions.insert(0, sums[call])
            count = call.operands[-1]
            if has_warps or count.integer != 0:
                block.instructions.insert(-1, ir.make("call", "void", _VOTES, count, detail=call.detail))
            sums.setdefault(call, call)
    function.replace(dict(sums))
    return released


def _shapes_in_block(function: Function, plan: Plan, released: set[Block]) -> tuple[Shapes, list[Block]]:
    """Return which values all threads of a block share, and where its regions start."""
    flow, (lanes, axis) = Flow(function), (plan.choice.lanes, plan.choice.axis)
    starts = regions.find_starts(flow, released)
    varying: set[Value] = {*_OF_THREAD, *function.calls("kf.warp.")}
    # The frame is another for each vector, and with it the address of each local array.
    varying |= {inst for inst in function if inst.op == "alloca"}
    rewrites.split_inductions(function, Shapes(flow, lanes, axis, varying))
    size = -1
    while size != (size := len(varying)):
        shapes = Shapes(flow, lanes, axis, varying)
        for header, body in flow.loops.items():
            # Threads that pass by a barrier in a loop get ahead, and are then in another turn than the rest.
            waiting = set().union(*(shapes.divergence.waiting[start] for start in starts if start in body))
            if waiting & (body | {flow.end_of[header]}):
                varying |= {
                    inst for block in body for inst in block.instructions if inst.op in ("phi", "load")
                }
    return shapes, starts


class _RegionRunner:
    """Writes the code that runs one block."""

    def __init__(
        self, out: Builder, plan: Plan, partition: Partition, block: Bindings, released: set[Block]
    ) -> None:
        self._out, self._plan, self._partition, self._block = out, plan, partition, block
        self._labels = [out.new_label() for _ in partition.regions]
        self._follows_barrier = [region.start in released for region in partition.regions]
        self._done = out.new_label()

    def together(self) -> None:
        """All threads take the same way from region to region."""
        out = self._out
        out.jump(self._labels[0])
        for number, region in enumerate(self._partition.regions):
            out.start(self._labels[number])
            self._run(number, None)
            labels = {
                1 << after: self._labels[after] if after != RETURNED else self._done
                for after in region.successors
            }
            otherwise = labels.popitem()[1] if labels else self._done
            out.switch(out.read(self._partition.set_type, NEXT.text), labels, otherwise)
        out.start(self._done)

    def scattered(self) -> None:
        """The first region in which any thread is due runs next, for those threads."""
        out, set_type = self._out, self._partition.set_type
        choose, astray = out.new_label(), out.new_label()
        out.write(NEXT.text, Value(set_type, "0"))
        self._run(0, TRUE)
        out.jump(choose)

        out.start(choose)
        due = out.read(set_type, NEXT.text)
        running = out.op("and", due, ~(1 << RETURNED))
        first = out.op("and", running, out.op("sub", Value(set_type, "0"), running))
        out.write(NEXT.text, out.op("xor", due, first))
        is_only, has_all = out.op("icmp eq", first, running), out.op("icmp eq", first, due)
        numbers = range(1, len(self._labels))
        out.switch(first, {1 << number: self._labels[number] for number in numbers}, self._done)
        for number in numbers:
            out.start(self._labels[number])
            if self._follows_barrier[number]:
                agreed = out.new_label()
                out.branch(is_only, agreed, astray, likely=True)
                out.start(agreed)
            self._run(number, has_all)
            out.jump(choose)

        out.start(astray)
        grid.fail_block(out, DIVERGENT_BARRIER, self._block[PARAMETERS["block"]])
        out.jump(self._done)
        out.start(self._done)

    def _run(self, number: int, has_all: Value | None) -> None:
        """Unless threads stay together, `has_all` says whether all of them are due in this region."""
        out, plan, partition = self._out, self._plan, self._partition
        region = partition.regions[number]
        is_gated = has_all not in (None, TRUE)
        frames = Frames(partition.bytes_per_thread, {NEXT, *partition.common}, number if is_gated else None)
        row: Routine = rows.define_row(out.helpers, region.function, plan, frames)
        if self._follows_barrier[number]:
            out.write(_SUM.text, out.read("i32", _VOTES.text))
            out.write(_VOTES.text, Value("i32", "0"))

        width = grid.width(out, plan.choice.axis)
        bindings = {value: out.read(value.type, place.text) for value, place in region.reads.items()}
        bindings |= {**self._block, rows.START: long(0), rows.END: width, rows.ALL_DUE: has_all or FALSE}
        row_bytes = out.op("mul", _padded(out, width, plan.choice.lanes), partition.bytes_per_thread)
        frame = out.variable_of(grid.FRAMES)
        with grid.each_thread(out, _other_axes(plan)) as thread:
            start = out.read("ptr", frame)
            out.invoke(row, {**bindings, **thread, rows.FRAMES: start})
            out.write(frame, out.offset(start, row_bytes))
