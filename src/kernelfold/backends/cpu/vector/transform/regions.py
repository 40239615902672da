"""Loop fission at barriers: all threads of a block run one region before any starts the next.

    %x = load a[i]                    region 0:  %x = load a[i]
    call @barrier           =>                   store %x, frame[lane]
    store %x, b[i]                    region 1:  %x = load frame[lane]
                                                 store %x, b[i]

A region also starts wherever paths from two regions meet, so that no code is copied. Of the values that are
live across regions, cheap integers are rematerialised and uniform values are kept once. Only the rest take a
place in each vector's frame.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from kernelfold.backends.cpu.builder import Bindings, Builder, long
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.vector.analysis.flow import Flow, Unvectorisable
from kernelfold.backends.cpu.vector.analysis.uniformity import LANE, Uniformity
from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value

FRAME = PARAMETERS["frame"]
#: A region leaves here a bit for each region that its threads go to next. Bit 0 is for those that returned.
NEXT = Value("ptr", "%next.regions")
#: The region of a thread that has returned. No thread comes back to the first.
RETURNED = 0

#: A value is computed again if that takes no more instructions than this.
_MOST_RECOMPUTED = 32


@dataclass
class Region:
    start: Block
    blocks: list[Block]
    #: The numbers of the regions to which its threads may go.
    successors: list[int] = field(default_factory=list)
    function: Function = field(default_factory=lambda: Function([]))
    #: The function takes these parameters, each with the value that its place has when the region starts.
    reads: dict[Value, Value] = field(default_factory=dict)

    def read_common(self, out: Builder) -> Bindings:
        return {value: out.read(value.type, place.text) for value, place in self.reads.items()}


def find_starts(flow: Flow, given: Iterable[Block]) -> list[Block]:
    """Return the blocks at which regions start, in order, if they must at the given ones."""
    wanted = set(given)
    start_of: dict[Block, Block] = {}
    for block in flow.blocks():
        sources = {start_of[source] for source in flow.predecessors[block] if source in start_of}
        is_start = block in wanted or len(sources) != 1 or wanted & flow.loops.get(block, set())
        start_of[block] = block if is_start else sources.pop()
    return [block for block, start in start_of.items() if block is start and block.successors]


def blocks_of(flow: Flow, starts: Container[Block]) -> dict[Block, list[Block]]:
    """Return the blocks of the region that starts at each of these. The function's last block is in none."""
    regions: dict[Block, list[Block]] = {}
    start_of: dict[Block, Block] = {}
    for block in flow.blocks()[:-1]:
        earlier = (start_of[source] for source in flow.predecessors[block] if source in start_of)
        start_of[block] = block if block in starts else next(earlier)
        regions.setdefault(start_of[block], []).append(block)
    return regions


class Partition:
    """The regions of a function, numbered as their starts are given.

    In `uniformity`, a value is uniform only if all threads that hold it at one time agree. One that has a
    stride `in_vector` is kept for lane 0 alone. If the threads may `scatter` over several regions, each one's
    region is kept at the start of its vector's frame.
    """

    def __init__(
        self,
        function: Function,
        uniformity: Uniformity,
        in_vector: Uniformity,
        starts: list[Block],
        scatter: bool,
    ) -> None:
        self._in_vector = in_vector
        self._uniformity, self._scatter, self._exit = uniformity, scatter, function.blocks[-1]
        blocks = blocks_of(uniformity.flow, set(starts))
        self.regions = [Region(start, blocks[start]) for start in starts]
        #: The places of the shared values, with the type of each.
        self.common: dict[Value, str] = {}
        self.bytes_per_thread = 4 * scatter
        self._numbers = {start: number for number, start in enumerate(starts)}
        region_of = {block: region for region in self.regions for block in region.blocks}
        self._region_of = {block: region_of[block] for block in uniformity.flow.blocks()[:-1]}

        self._move_local_arrays(function)
        self._entering = {phi for start in starts for phi in start.phis}
        self._home = {
            inst: region for block, region in self._region_of.items() for inst in block.instructions
        }
        self._costs: dict[Value, int] = {}
        for inst in self._home:
            self._estimate(inst)
        self._places = self._assign_places()
        self.bytes_per_thread += -self.bytes_per_thread % max(ir.CACHE_LINE // uniformity.lanes, 8)
        for region in self.regions:
            self._extract(region)

    @property
    def set_type(self) -> str:
        """This integer has a bit for each region."""
        return f"i{len(self.regions) + -len(self.regions) % 64}"

    def allocate(self, out: Builder) -> None:
        """Give the places that all threads share to the function that runs the regions."""
        places = {**self.common, NEXT: self.set_type}
        out.allocas += [f"{place.text} = alloca {type}" for place, type in places.items()]

    def _reserve(self, size: int, alignment: int) -> int:
        """Return the offset in a frame of `size` more bytes for each lane."""
        start = self.bytes_per_thread + -self.bytes_per_thread % alignment
        self.bytes_per_thread = start + size
        return start * self._uniformity.lanes

    def _move_local_arrays(self, function: Function) -> None:
        lanes = self._uniformity.lanes
        for alloca in [inst for inst in function if inst.op == "alloca"]:
            offset = self._reserve(alloca.detail // lanes, max(ir.CACHE_LINE // lanes, 8))
            alloca.op, alloca.operands, alloca.detail = "gep", [FRAME, long(offset)], 1

    def _estimate(self, inst: Instruction) -> None:
        """Note how many instructions it takes to compute a value again, if that is the way to have it.

        So an address keeps its stride. The operands must be parameters, shared, or computed again themselves.
        """
        is_clamp = inst.calls("llvm.smin.", "llvm.smax.", "llvm.umin.", "llvm.umax.")
        if not (inst.op in ir.ELEMENTWISE or is_clamp):
            return
        if any(value.type[0] not in "ip" for value in (inst, *inst.operands)):
            return
        made = [value for value in inst.operands if isinstance(value, Instruction)]
        if all(value in self._costs or self._uniformity[value] == 0 for value in made):
            cost = 1 + sum(self._costs.get(value, 0) for value in made)
            if cost <= _MOST_RECOMPUTED:
                self._costs[inst] = cost

    def _edges(self, region: Region) -> list[tuple[Block, Block]]:
        edges = ((block, after) for block in region.blocks for after in dict.fromkeys(block.successors))
        return [(block, after) for block, after in edges if after in self._numbers or after is self._exit]

    def _is_foreign(self, value: Value, region: Region) -> bool:
        if not isinstance(value, Instruction):
            return False
        return value in self._entering or self._home.get(value, region) is not region

    def _loaded_by(self, region: Region) -> dict[Value, None]:
        """Return the values that the region takes from their places."""
        own = (inst for block in region.blocks for inst in block.instructions if inst not in self._entering)
        used = [operand for inst in own for operand in inst.operands]
        used += [phi.incoming(block) for block, after in self._edges(region) for phi in after.phis]
        waiting = [value for value in used if self._is_foreign(value, region)]
        seen: dict[Value, None] = {}
        while waiting:
            value = waiting.pop()
            if isinstance(value, Instruction) and value not in seen:
                seen[value] = None
                waiting += value.operands if value in self._costs else ()
        return {value: None for value in seen if value not in self._costs}

    def _assign_places(self) -> dict[Value, Value | int]:
        """Return the pointer of each shared value, and the offset in the frame of each other.

        A phi has one place with its operands unless they are needed at the same time, so that a sum which a
        loop carries is not copied in each iteration.
        """
        loads = [self._loaded_by(region) for region in self.regions]
        groups = {value: [value] for loaded in loads for value in loaded}
        clashes = self._needed_together(loads)
        for phi in [value for value in groups if value in self._entering and self._in_vector[value] is None]:
            assert isinstance(phi, Instruction)
            for operand in (
                value for value in phi.operands if value in groups and self._in_vector[value] is None
            ):
                ours, theirs = groups[phi], groups[operand]
                if not any(live.intersection(ours) and live.intersection(theirs) for live in clashes):
                    groups |= dict.fromkeys(ours + theirs, ours + theirs)

        places: dict[Value, Value | int] = {}
        for value in sorted(groups, key=lambda value: -ir.size_of(value.type)):
            if value in places:
                continue
            if self._uniformity[value] == 0:
                places[value] = pointer = Value("ptr", f"{value.text}.place")
                self.common[pointer] = value.type
            elif value.type[0] in "{[<" or ir.size_of(value.type) > 8:
                raise Unvectorisable(f"lanes keep different values of the type {value.type} across a barrier")
            else:
                size = ir.size_of(value.type)
                if self._in_vector[value] is not None:
                    size = -(-size // self._uniformity.lanes)
                places |= dict.fromkeys(groups[value], self._reserve(size, size))
        return places

    def _needed_together(self, loads: list[dict[Value, None]]) -> list[set[Value]]:
        """Return the values that are live at the start of each region, and at the end of each."""
        at_start = {region.start: set(loaded) for region, loaded in zip(self.regions, loads, strict=True)}
        at_end: dict[Block, set[Value]] = {start: set() for start in at_start}
        size = -1
        while size != (size := sum(map(len, at_start.values()))):
            for region in reversed(self.regions):
                for _, after in self._edges(region):
                    at_end[region.start] |= at_start.get(after, set()).difference(after.phis)
                at_start[region.start] |= {
                    value for value in at_end[region.start] if self._is_foreign(value, region)
                }
        return [*at_start.values(), *at_end.values()]

    def _extract(self, region: Region) -> None:
        """Make the region a function, which loads what it needs first, and stores values as it goes."""
        blocks, copies = ir.clone_blocks(region.blocks)
        entry, leave = Block(), Block(instructions=[ir.make("ret", "void")])
        taken: dict[Value, Value] = {}

        def here(value: Value) -> Value:
            if self._is_foreign(value, region):
                return self._take(value, region, entry.instructions, taken)
            return copies.get(value, value)

        for old, new in blocks.items():
            new.instructions, pairs = [], list(zip(old.instructions, new.instructions, strict=True))
            stores: list[Instruction] = []
            for inst, copy in (pair for pair in pairs if pair[0] not in self._entering):
                if inst.op != "phi":
                    new.instructions, stores = new.instructions + stores, []
                copy.operands = list(map(here, inst.operands))
                new.instructions.append(copy)
                if inst in self._places:
                    stores += self._keep(copy, inst)

        exits = []
        edges = self._edges(region)
        region.successors = sorted({self._numbers.get(after, RETURNED) for _, after in edges})
        for block, after in edges:
            way_out = Block()
            for phi in (phi for phi in after.phis if phi in self._places):
                value = phi.incoming(block)
                is_in_place = self._places.get(value) == self._places[phi] and self._uniformity[phi] != 0
                if not is_in_place:
                    way_out.instructions += self._keep(here(value), phi)
            way_out.instructions += self._go_to(self._numbers.get(after, RETURNED), region)
            way_out.instructions.append(ir.branch(leave))
            jump = blocks[block].instructions[-1]
            jump.blocks = [
                way_out if target is blocks.get(after, after) else target for target in jump.blocks
            ]
            exits.append(way_out)
        entry.instructions.append(ir.branch(blocks[region.start]))
        region.function = Function([entry, *blocks.values(), *exits, leave])

    def _take(
        self, value: Value, region: Region, code: list[Instruction], taken: dict[Value, Value]
    ) -> Value:
        if not isinstance(value, Instruction):
            return value
        if value in taken:
            return taken[value]
        if value in self._costs:
            operands = {operand: self._take(operand, region, code, taken) for operand in value.operands}
            code.append(ir.clone(value, operands))
        elif isinstance(place := self._places[value], Value):
            taken[value] = Value(value.type, f"{value.text}.kept")
            region.reads[taken[value]] = place
            return taken[value]
        else:
            stride = self._in_vector[value]
            code += _address(place, value.type, is_for_each_lane=stride is None)
            code.append(ir.make("load", ir.in_memory(value.type), code[-1], detail=1))
            if code[-1].type != value.type:
                code.append(ir.make("trunc", value.type, code[-1]))
            if stride:
                code += _stepped(code[-1], stride)
        taken[value] = code[-1]
        return code[-1]

    def _keep(self, value: Value, role: Value) -> list[Instruction]:
        """Return the instructions that put a value in the place of the original function's value `role`."""
        place, stride = self._places[role], self._in_vector[role]
        if isinstance(place, Value):
            return [_store(value, place)]
        code = _stepped(value, -stride) if stride else []
        value = code[-1] if code else value
        if ir.in_memory(value.type) != value.type:
            value = widened = ir.make("zext", ir.in_memory(value.type), value)
            code.append(widened)
        address = _address(place, value.type, is_for_each_lane=stride is None)
        return [*code, *address, _store(value, address[-1])]

    def _go_to(self, number: int, region: Region) -> list[Instruction]:
        bit = Value(self.set_type, str(1 << number))
        if not self._scatter:
            return [_store(bit, NEXT)] if len(region.successors) > 1 else []
        others = ir.make("load", self.set_type, NEXT, detail=1)
        both = ir.make("or", self.set_type, others, bit)
        code = [others, both, _store(both, NEXT)]
        if number == RETURNED or self.regions[number] is not region:
            address = _address(0, "i32", is_for_each_lane=True)
            code += [*address, _store(Value("i32", str(number)), address[-1])]
        return code


def _store(value: Value, address: Value) -> Instruction:
    return ir.make("store", "void", value, address, detail=1)


def _address(offset: int, type: str, is_for_each_lane: bool) -> list[Instruction]:
    """Return the instructions that give a place of the frame, or a lane's own part of it."""
    place = ir.make("gep", "ptr", FRAME, long(offset), detail=1)
    return [place, *_stepped(place, ir.size_of(type))] if is_for_each_lane else [place]


def _stepped(value: Value, stride: int) -> list[Instruction]:
    """Return the instructions that add the stride for each lane."""
    code = [ir.make("mul", "i64", LANE, long(stride))]
    if value.type == "ptr":
        return [*code, ir.make("gep", "ptr", value, code[-1], detail=1)]
    if value.type != "i64":
        code.append(ir.make("trunc", value.type, code[-1]))
    return [*code, ir.make("add", value.type, value, code[-1])]
