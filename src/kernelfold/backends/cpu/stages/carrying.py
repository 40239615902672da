"""One stage as a function of its own.

    a:  %x = load %p               a:  %x = load %p                 start:  %x = load carried[x][thread]
        br %b             =>           carried[x][thread] = %x              br on next[thread]: %b, …
    b:  use %x                         next[thread] = b                 b:  use %x
                                       return

What can be computed from the launch and the thread's position is computed again, and keeps its stride.
"""

from collections.abc import Collection
from typing import cast

from kernelfold.backends.cpu.passes.effects import is_recomputable
from kernelfold.backends.cpu.passes.placement import PARAMETERS
from kernelfold.backends.cpu.worker import CARRIED_OFFSET, WORKER_BYTES
from kernelfold.compiler import ir
from kernelfold.compiler.abi import MOST_THREADS
from kernelfold.compiler.ir import Block, Function, Instruction, Value

#: Each value has a column with room for all threads. The extra line keeps columns in different cache sets.
_COLUMN = 8 * MOST_THREADS + ir.CACHE_LINE
#: It stands for the number of the block at which a thread goes on.
_NEXT = Value("i32", "next")
_RETURNED = Value("i32", "-1")


def recomputed(function: Function) -> set[Value]:
    """Return the values that each stage makes for itself. Only one stage may use a local array."""
    found: set[Value] = set()
    for inst in (inst for block in ir.reverse_postorder(function.blocks[0]) for inst in block.instructions):
        is_at_hand = all(each in found or not isinstance(each, Instruction) for each in inst.operands)
        if inst.op == "alloca" or (is_recomputable(inst) and is_at_hand):
            found.add(inst)
    return found


class Carrier:
    def __init__(self, function: Function) -> None:
        self._blocks = ir.reverse_postorder(function.blocks[0])
        self._block_of = {inst: block for block in self._blocks for inst in block.instructions}
        self._recomputed = recomputed(function)
        self._columns = {_NEXT: 0}

    def plan(self, stages: list[list[Block]]) -> bool:
        """Give columns to the values that these stages need, and return whether they fit."""
        self._columns = {_NEXT: 0}
        for blocks in stages:
            self.stage(blocks)
        are_scalars = all(
            value.type[0] not in "{[<" and ir.size_of(value.type) <= 8 for value in self._columns
        )
        return are_scalars and CARRIED_OFFSET + len(self._columns) * _COLUMN <= WORKER_BYTES

    def stage(self, blocks: list[Block]) -> Function:
        """The blocks must be whole `cuts.parts`."""
        copies, values = ir.clone_blocks(blocks)
        start, end = Block(), Block(instructions=[ir.make("ret", "void")])
        thread = _thread_number(start.instructions)
        others = [inst for inst, block in self._block_of.items() if block not in copies]

        def address(code: list[Instruction], value: Value) -> Value:
            offset = CARRIED_OFFSET + self._columns.setdefault(value, len(self._columns)) * _COLUMN
            column = _add(code, "gep", "ptr", PARAMETERS["worker"], Value("i64", str(offset)), detail=1)
            return _add(code, "gep", "ptr", column, thread, detail=ir.size_of(value.type))

        def load(code: list[Instruction], value: Value) -> Value:
            kept = _add(code, "load", ir.in_memory(value.type), address(code, value), detail=1)
            return kept if kept.type == value.type else _add(code, "trunc", value.type, kept)

        def store(value: Value, given: Value) -> list[Instruction]:
            code: list[Instruction] = []
            if ir.in_memory(value.type) != value.type:
                given = _add(code, "zext", ir.in_memory(value.type), given)
            _add(code, "store", "void", given, address(code, value), detail=1)
            return code

        def own(value: Value) -> Value:
            """Return this stage's copy of a value."""
            if value not in values and isinstance(value, Instruction) and value in self._block_of:
                if value in self._recomputed:
                    values[value] = copy = ir.clone(value, {each: own(each) for each in value.operands})
                    start.instructions.append(copy)
                else:
                    values[value] = load(start.instructions, value)
            return values.get(value, value)

        # A phi's operand is used at the end of the block from which it comes.
        used_later = {
            operand
            for inst in others
            for at, operand in enumerate(inst.operands)
            if operand in values and operand not in self._recomputed
            if inst.op != "phi" or inst.blocks[at] not in copies
        }
        ways_in, ways_out = {}, []
        for block, copy in copies.items():
            _drop_edges_from_outside(copy, copies.values())
            for inst in copy.instructions:
                inst.operands = [own(operand) for operand in inst.operands]
            if any(block in each.successors for each in self._blocks if each not in copies):
                ways_in[block] = way = Block()
                for phi, copied in zip(block.phis, copy.phis, strict=True):
                    copied.operands.append(load(way.instructions, phi))
                    copied.blocks.append(way)
                way.instructions.append(ir.branch(copy))
            for inst in filter(used_later.__contains__, block.instructions):
                at = max(copy.instructions.index(cast(Instruction, values[inst])) + 1, len(copy.phis))
                copy.instructions[at:at] = store(inst, values[inst])
            if not block.successors:
                copy.instructions[-1] = ir.branch(end)
            for at, after in enumerate(block.successors):
                if after not in copies:
                    # These phis keep a loop in LCSSA form.
                    passed = {phi: ir.phi(phi.type, {copy: own(phi.incoming(block))}) for phi in after.phis}
                    stores = [inst for phi, value in passed.items() for inst in store(phi, value)]
                    stores += store(_NEXT, self._number(after))
                    ways_out.append(Block(instructions=[*passed.values(), *stores, ir.branch(end)]))
                    copy.successors[at] = ways_out[-1]

        tests = [start]
        if self._blocks[0] in copies:
            start.instructions += store(_NEXT, _RETURNED)
        else:
            due = load(start.instructions, _NEXT)
            for block, way in ways_in.items():
                is_due = _add(tests[-1].instructions, "icmp", "i1", due, self._number(block), detail="eq")
                tests.append(Block())
                tests[-2].instructions.append(ir.branch(way, tests[-1], on=is_due))
        tests[-1].instructions.append(ir.branch(copies.get(self._blocks[0], end)))
        return Function([*tests, *ways_in.values(), *copies.values(), *ways_out, end])

    def _number(self, block: Block) -> Value:
        return Value("i32", str(self._blocks.index(block)))


def _add(code: list[Instruction], op: str, type: str, *operands: Value, detail: object = None) -> Instruction:
    code.append(ir.make(op, type, *operands, detail=detail))
    return code[-1]


def _thread_number(code: list[Instruction]) -> Value:
    number: Value = _add(code, "zext", "i64", PARAMETERS["tid.z"])
    for axis in "yx":
        size, place = (_add(code, "zext", "i64", PARAMETERS[f"{name}.{axis}"]) for name in ("ntid", "tid"))
        number = _add(code, "add", "i64", _add(code, "mul", "i64", number, size), place)
    return number


def _drop_edges_from_outside(block: Block, inside: Collection[Block]) -> None:
    for phi in block.phis:
        kept = [at for at, source in enumerate(phi.blocks) if source in inside]
        phi.operands, phi.blocks = [phi.operands[at] for at in kept], [phi.blocks[at] for at in kept]
