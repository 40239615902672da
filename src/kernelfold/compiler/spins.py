"""Loops that may wait for another thread: what decides whether a loop ends."""

import graphlib
from collections.abc import Collection, Iterable

from kernelfold.compiler import ir
from kernelfold.compiler.ir import Block, Function, Instruction, Value, cfg

READS = ("load", "atomicrmw", "cmpxchg")

#: Instructions of a loop, with their operands.
Slice = dict[Instruction, list[Value]]


def may_spin(function: Function, is_fenced: bool) -> bool:
    """If the function `is_fenced`, any load may see another thread's store."""
    loops = cfg.cycles(ir.reverse_postorder(function.blocks[0]))
    return any(loop_may_spin(loop, is_fenced) for loop in loops if not _is_retry(loop))


def loop_may_spin(loop: list[Block], is_fenced: bool) -> bool:
    """Its header comes first."""
    needs = deciding(loop)
    reads = list(filter(_reads, needs))
    if not reads:
        return False
    # What it reads may be what it has stored itself.
    stores = [inst for block in loop for inst in block.instructions if inst.op == "store"]
    inside = {inst for block in loop for inst in block.instructions}
    sources = ir.backward_slice([*needs, *stores], inside.__contains__)
    if is_fenced or any(_reads(inst) and (inst.op != "load" or "volatile" in inst.flags) for inst in sources):
        return True
    stored = {store.operands[1] for store in stores}
    return not has_recurrence(needs) and stored.isdisjoint(read.operands[0] for read in reads)


def _reads(inst: Instruction) -> bool:
    """An atomic operation, or a load in assembly, may be a call."""
    if inst.op == "call":
        return "atomic" in inst.detail or (inst.calls("asm.") and any(x.type == "ptr" for x in inst.operands))
    return inst.op in READS or (inst.op == "other" and "load atomic" in inst.detail)


def _is_retry(loop: list[Block]) -> bool:
    """Numba makes some atomic operations of a volatile compare-and-swap, which no kernel can ask for."""
    instructions = (inst for block in loop for inst in block.instructions)
    return len(loop) <= 2 and any(inst.op == "cmpxchg" and "volatile" in inst.flags for inst in instructions)


def deciding(loop: list[Block], more: Iterable[Instruction] = ()) -> Slice:
    """Return what the loop's exits, and these `more` instructions, are computed from inside it."""
    blocks, inside = set(loop), {inst for block in loop for inst in block.instructions}
    roots = [*(block.instructions[-1] for block in loop if not blocks.issuperset(block.successors)), *more]
    needs = ir.backward_slice(roots, inside.__contains__)

    def can_skip(block: Block) -> bool:
        others = blocks - {block}
        return loop[0] in cfg.reached(loop[0].successors, lambda each: each.successors, others.__contains__)

    is_conditional = any(can_skip(block) for block in loop if not set(block.instructions).isdisjoint(roots))
    if is_conditional or any(inst.op == "phi" and inst not in loop[0].phis for inst in needs):
        return ir.backward_slice([*(block.instructions[-1] for block in loop), *roots], inside.__contains__)
    return needs


def has_recurrence(needs: Slice, without: Collection[Instruction] = ()) -> bool:
    """Whether a value comes from its own last one, as a counter does, and so can end the loop by itself."""
    try:
        graphlib.TopologicalSorter({inst: needs[inst] for inst in needs if inst not in without}).prepare()
    except graphlib.CycleError:
        return True
    return False
