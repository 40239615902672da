"""The order in which blocks, tiles and regions run."""

import contextlib
from collections.abc import Iterable, Iterator

from kernelfold.backends.cpu import grid
from kernelfold.backends.cpu.builder import TRUE, Bindings, Builder, long
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis import progress, region_heuristics, turns
from kernelfold.backends.cpu.vector.analysis.flow import Flow
from kernelfold.backends.cpu.vector.analysis.uniformity import LANE, Uniformity
from kernelfold.backends.cpu.vector.loops import tiles
from kernelfold.backends.cpu.vector.loops.tiles import Frames, Plan
from kernelfold.backends.cpu.vector.transform import regions, rewrites
from kernelfold.backends.cpu.vector.transform.regions import NEXT, RETURNED, Partition
from kernelfold.compiler import ir
from kernelfold.compiler.abi import MOST_THREADS
from kernelfold.compiler.ir import Block, Function, Value

#: Threads add their votes to the first as they come to a barrier, and find the sum in the second after it.
_VOTES, _SUM = Value("ptr", "%votes"), Value("ptr", "%votes.sum")
_OF_THREAD = [LANE, *(PARAMETERS[name] for name in ("tid.x", "tid.y", "tid.z", "gid.x", "gid.y", "lane"))]
#: If a row crosses blocks and has regions, a tile is this long, so that its frames stay in the first cache.
_TILE = 512


def run_blocks(out: Builder, function: Function, plan: Plan, spinning: set[Block]) -> int:
    """Write the code that runs a range of blocks, and return the bytes that it needs for frames.

    In the `spinning` loops, threads may wait for each other.
    """
    released = _cut_at_barriers(function)
    flow = Flow(function)
    uniformity, _ = _uniformity_in_tile(function, flow, plan, [])
    in_turn = turns.blocks_in_turn(function, spinning, released) if spinning else set()
    starts = released if in_turn else released | region_heuristics.loops_to_interchange(uniformity)
    if not starts:
        routine = tiles.define_tile(out.helpers, function, plan, Frames())
        with _each_tile(out, plan, longest=None) as tile:
            out.invoke(routine, tile)
        return 0

    # Frames are laid out for one number of lanes.
    plan = plan._replace(choice=plan.choice._replace(edge_lanes=plan.choice.lanes))
    # What follows a loop of barriers would otherwise be part of the loop's last region, and burden each
    # iteration.
    loops = [body for body in flow.loops.values() if body & released]
    exits = {
        after
        for body in loops
        for block in body - uniformity.divergent
        for after in block.successors
        if after not in body
    }
    ordered = regions.find_starts(flow, starts | exits)
    rewrites.split_inductions(function, uniformity)
    taking_turns = [
        each for each in regions.blocks_of(flow, set(ordered)).values() if in_turn.intersection(each)
    ]
    for blocks in taking_turns:
        turns.check(blocks, released)
    uniformity, out_of_step = _uniformity_in_tile(
        function, flow, plan, ordered, turns.own_values(function, taking_turns)
    )
    progress.check_barriers(uniformity, released)
    in_vector = Uniformity(flow, plan.choice.lanes, plan.choice.axis, out_of_step)
    scatter = any(uniformity.divergence.waiting[start] for start in ordered)
    # A barrier opens only when no thread can go on without it, so the regions that follow one come last.
    partition = Partition(
        function, uniformity, in_vector, sorted(ordered, key=released.__contains__), scatter
    )
    partition.allocate(out)
    out.allocas += [f"{place.text} = alloca i32" for place in (_VOTES, _SUM)]
    with _each_tile(out, plan, longest=_TILE) as tile:
        out.write(_VOTES.text, Value("i32", "0"))
        runner = _RegionRunner(out, plan, partition, tile, released, in_turn)
        if scatter:
            runner.scattered()
        else:
            runner.together()
    # Rows are padded to whole vectors, which they fill at least by half.
    return 2 * MOST_THREADS * partition.bytes_per_thread


@contextlib.contextmanager
def _each_tile(out: Builder, plan: Plan, longest: int | None) -> Iterator[Bindings]:
    """A tile is a block, unless the kernel lets a row go on through the following blocks."""
    choice, axis = plan.choice, plan.choice.axis
    width = (
        out.cast("zext", grid.threads_in_block(out), "i64") if choice.joins_rows else grid.width(out, axis)
    )
    if not choice.crosses_blocks:
        with grid.each_block(out) as block:
            yield {**block, tiles.START: long(0), tiles.END: width}
        return
    with grid.each_run(out, axis + "xyz".replace(axis, ""), merges=True) as (block, count):
        start = grid.first_thread(out, block, axis)
        end = out.op("add", start, out.op("mul", count, width))
        if plan.row_axes and (choice.keeps_tiles or longest):
            step = tiles.padded(out, width, choice.lanes)
        else:
            step = long(longest) if longest else out.op("sub", end, start)
        with out.counting(start, end, step) as first:
            yield {**block, tiles.START: first, tiles.END: out.least(out.op("add", first, step), end)}


def _cut_at_barriers(function: Function) -> set[Block]:
    """End a block at each barrier, and return the blocks that follow."""
    users, has_warps = function.users(), bool(function.calls("kf.warp."))
    released: set[Block] = set()
    results: dict[Value, Value] = {}
    for block in list(function.blocks):
        for call in [inst for inst in block.instructions if inst.calls("kf_barrier")][::-1]:
            after = block.split(block.instructions.index(call) + 1)
            function.blocks.insert(function.blocks.index(block) + 1, after)
            released.add(after)
            results[call] = total = ir.make("load", "i32", _SUM, detail=4)
            if users[call]:
                after.instructions.insert(0, total)
            count = call.operands[-1]
            if has_warps or count.integer != 0:
                block.instructions.insert(-1, ir.make("call", "void", _VOTES, count, detail=call.detail))
    function.replace(results)
    return released


def _uniformity_in_tile(
    function: Function, flow: Flow, plan: Plan, starts: list[Block], apart: Iterable[Value] = ()
) -> tuple[Uniformity, set[Value]]:
    """Return which values all threads of a tile share, if its regions start at these blocks.

    Return too those that vary only because threads may be in different iterations of a loop, or that are
    given as `apart`.
    """
    out_of_step = set(apart)
    varying: set[Value] = {*_OF_THREAD, *function.calls("kf.warp.")}
    # The frame is another for each vector, and with it the address of each local array.
    varying |= {inst for inst in function if inst.op == "alloca"}
    size = -1
    while size != (size := len(out_of_step)):
        uniformity = Uniformity(flow, plan.choice.lanes, plan.choice.axis, varying | out_of_step)
        for header, body in flow.loops.items():
            # Threads that pass by a barrier in a loop get ahead, and are then in another iteration than the
            # rest.
            if any(uniformity.may_pass_within(header, start) for start in starts if start in body):
                inside = (inst for block in body for inst in block.instructions)
                out_of_step.update(inst for inst in inside if inst.op in ("phi", "load"))
    return uniformity, out_of_step


class _RegionRunner:
    """Writes the code that takes one tile through the regions."""

    def __init__(
        self,
        out: Builder,
        plan: Plan,
        partition: Partition,
        tile: Bindings,
        released: set[Block],
        in_turn: set[Block],
    ) -> None:
        self._out, self._plan, self._partition, self._tile = out, plan, partition, tile
        self._labels = [out.new_label() for _ in partition.regions]
        self._follows_barrier = [region.start in released for region in partition.regions]
        self._in_turn = [not in_turn.isdisjoint(region.blocks) for region in partition.regions]
        self._done = out.new_label()

    def together(self) -> None:
        """All threads take the same way from region to region."""
        out = self._out
        out.jump(self._labels[0])
        for number, region in enumerate(self._partition.regions):
            out.start(self._labels[number])
            self._run(number, TRUE)
            labels = {
                1 << after: self._done if after == RETURNED else self._labels[after]
                for after in region.successors
            }
            otherwise = labels.popitem()[1] if labels else self._done
            out.switch(out.read(self._partition.set_type, NEXT.text), labels, otherwise)
        out.start(self._done)

    def scattered(self) -> None:
        """The first region in which any thread is due runs next, for those threads."""
        out, none = self._out, Value(self._partition.set_type, "0")
        choose = out.new_label()
        out.write(NEXT.text, none)
        self._run(0, TRUE)
        out.jump(choose)

        out.start(choose)
        due = out.read(none.type, NEXT.text)
        running = out.op("and", due, ~(1 << RETURNED))
        first = out.op("and", running, out.op("sub", none, running))
        out.write(NEXT.text, out.op("xor", due, first))
        all_due = out.op("icmp eq", first, due)
        numbers = range(1, len(self._labels))
        out.switch(first, {1 << number: self._labels[number] for number in numbers}, self._done)
        for number in numbers:
            out.start(self._labels[number])
            self._run(number, all_due)
            out.jump(choose)
        out.start(self._done)

    def _run(self, number: int, all_due: Value) -> None:
        out, partition = self._out, self._partition
        region = partition.regions[number]
        frames = Frames(
            partition.bytes_per_thread, {NEXT, *partition.common}, None if all_due is TRUE else number
        )
        plan = self._plan
        is_step = not plan.row_axes and region_heuristics.is_short_step(region.function)
        if is_step and frames.region is None and not region_heuristics.needs_whole_vectors(region.function):
            lanes = min(plan.choice.lanes, plan.isa.vector_bits // 32)
            plan = plan._replace(choice=plan.choice._replace(lanes=lanes, edge_lanes=lanes))
        plan = plan._replace(in_turn=self._in_turn[number])
        routine = tiles.define_tile(out.helpers, region.function, plan, frames)
        if self._follows_barrier[number]:
            out.write(_SUM.text, out.read("i32", _VOTES.text))
            out.write(_VOTES.text, Value("i32", "0"))
        out.invoke(routine, {**self._tile, **region.read_common(out), tiles.ALL_DUE: all_due})
